"""What decisions have come to mean since the first release, and how a definition says so.

A definition names each meaning that it uses after its hash scheme, as in
`murmur3_x64_128+dates+user_id`. Every release refuses a scheme that it does not know, so one that
lacks a meaning answers `unsupported` and never decides differently. A definition that names none
is decided as it always was.
"""

from collections.abc import Iterable, Mapping
from enum import StrEnum
from typing import Any

from assign.engine.definition import Definition

Meanings = frozenset[str]


class Meaning(StrEnum):
    ASSIGNED_ELSEWHERE = "assigned_elsewhere"
    """Another system assigns, so no decision gives a group."""
    DATES = "dates"
    """The operators `before` and `after`."""
    ERASED_IDS = "erased_ids"
    """A sealed id in an override or a condition stands for the id that it was made from."""
    GROWTHBOOK_JS = "growthbook_js"
    """The imported operators that convert types as JavaScript does."""
    LIST_CONTAINS = "list_contains"
    """`contains` looks among the items of a list."""
    NESTED_ATTRIBUTES = "nested_attributes"
    """A dot in an attribute's name reaches into an object."""
    UNIT = "unit"
    """The attribute that `unit` names takes the place of the user id in every hash."""
    USER_ID = "user_id"
    """The attribute `user_id` is the user id."""
    WINNER_AUDIENCE = "winner_audience"
    """The holdout and the targeting still apply to a winner."""


NONE: Meanings = frozenset()
KNOWN: Meanings = frozenset(meaning.value for meaning in Meaning)


def spelled(scheme: str, meanings: Iterable[str]) -> str:
    return "+".join([scheme, *sorted(meanings)])


def scheme_of(definition: Definition) -> str:
    return definition["hash_scheme"].partition("+")[0]


def meanings_of(definition: Definition) -> Meanings:
    return frozenset(definition["hash_scheme"].split("+")[1:])


def is_assigned_elsewhere(definition: Definition) -> bool:
    return Meaning.ASSIGNED_ELSEWHERE in meanings_of(definition)


def rereadings(test: Mapping[str, Any]) -> Meanings:
    """The meanings under which one attribute's test is read otherwise than it first was."""
    name, op = test["attribute"], test["op"]
    if "." in op:  # Another system's operator means what it meant there.
        return NONE
    applies = {
        Meaning.LIST_CONTAINS: op == "contains",
        Meaning.NESTED_ATTRIBUTES: "." in name,
        Meaning.USER_ID: name == "user_id",
    }
    return frozenset(meaning.value for meaning, does in applies.items() if does)
