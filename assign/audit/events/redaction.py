"""Taking a user's id out of config, prose and manifests.

A pseudonym takes its place. It is a keyed hash: whoever has an id can test it against one, which
is how resent data is turned away and how replay skips it, but it cannot be read back.
"""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from hashlib import blake2b
from itertools import compress
from typing import Any

from assign.audit.events.manifest import DrawnGroup, Manifest
from assign.engine.units import USER_ID

PSEUDONYM = re.compile("erased:[0-9a-f]{32}")

PROSE_FIELDS = ("name", "hypothesis", "conclusion", "description")

_ID_ATTRIBUTES = frozenset({"user_id", "userId", "id", "user.id", "user.user_id"})
_EQUALITY_TESTS = frozenset({"in", "is", "js_is", "in_any_case"})
# Such ids occur in prose by chance: short ones, plain words, and figures or dates.
_ORDINARY = re.compile(r".{1,5}|[^\W\d_]{1,15}|[\d.,:/-]{1,11}", re.DOTALL)
_NAMED_AS_ID = r"(?i:\b(?:user|id|user_id|customer|account)\W{1,3})"
_COUNTED = r"[.,]\d| ?%| (?:users|people|events|exposures|percent)\b"


def digester(store_id: str) -> Callable[[str], bytes]:
    keyed = blake2b(digest_size=16, key=store_id.encode()[:64])

    def digest(text: str) -> bytes:
        state = keyed.copy()
        state.update(text.encode())
        return state.digest()

    return digest


def pseudonyms(store_id: str, texts: Iterable[str]) -> dict[str, str]:
    """Each text, by its pseudonym."""
    digest = digester(store_id)
    return {"erased:" + digest(text).hex(): text for text in texts}


def pseudonym(store_id: str, text: str) -> str:
    return next(iter(pseudonyms(store_id, [text])))


def qualified(unit: str, id: str) -> str:
    """What an erasure's pseudonym is made from. No id has a NUL, so account 42 is not user 42."""
    return id if unit == USER_ID else f"{unit}\0{id}"


def unqualified(text: str) -> tuple[str, str]:
    unit, _, id = text.rpartition("\0")
    return unit or USER_ID, id


def redacted(prose: str, user_id: str, *, is_related: bool = True) -> str:
    """Blacks the id out where it stands as a word. The text never grows past its field's limit.

    In prose that is not known to be about the user, an ordinary id must be named as one.
    """
    lead = "" if is_related or not _ORDINARY.fullmatch(user_id) else _NAMED_AS_ID
    word = rf"(?<![\w-]){re.escape(user_id)}(?![\w-])"
    if user_id.isdigit():
        word = rf"(?<!\d[.,]){word}(?!{_COUNTED})"
    return re.sub(f"({lead}){word}", r"\1" + "█" * min(len(user_id), 6), prose, flags=re.ASCII)


def renamed(
    experiment: Mapping[str, Any], user_id: str, name: str, unit: str = USER_ID
) -> dict[str, Any]:
    """A stored experiment, or a definition, with `name` in its overrides and its lists of ids.

    With another `unit`, the id is such a unit's.
    """
    origins = (each.get("origin") for each in (experiment, *experiment.get("phases", ())))
    attributes = _ID_ATTRIBUTES.union(origin["id_attribute"] for origin in origins if origin)
    attributes = attributes if unit == USER_ID else frozenset([unit])
    overrides = experiment["overrides"]

    def value(given: object) -> object:
        if isinstance(given, list):
            return list(map(value, given))
        return name if type(given) in (str, int) and str(given) == user_id else given

    def condition(given: dict[str, Any]) -> dict[str, Any]:
        if "op" not in given:
            return {joint: list(map(condition, members)) for joint, members in given.items()}
        test = given["op"].split(".")[-1].removeprefix("not_")
        if given["attribute"] in attributes and test in _EQUALITY_TESTS:
            return given | {"value": value(given["value"])}
        if given["attribute"] in attributes and value(given.get("value")) == name:
            return _as_membership(given, name)
        return given

    if unit in (USER_ID, experiment.get("unit")):
        overrides = [each | {"user_id": value(each["user_id"])} for each in overrides]
    targeting = list(map(condition, experiment["targeting"]))
    return dict(experiment, overrides=overrides, targeting=targeting)


def _as_membership(test: dict[str, Any], name: str) -> dict[str, Any]:
    """A test of numbers for equality, in a form that can hold a name."""
    if test["op"] == "ne":  # It also kept out every id that is no number.
        any_number = test | {"op": "gte", "value": -1e300}
        return {"all": [test | {"op": "not_in", "value": [name]}, any_number]}
    if test["op"] in ("eq", "unleash.eq", "unleash.not_eq"):
        return test | {"op": test["op"].removesuffix("eq") + "in", "value": [name]}
    return test


def listed_values(experiment: Mapping[str, Any]) -> set[str]:
    """Every text in its overrides and targeting that may be a user's id."""

    def values(condition: dict[str, Any]) -> Iterable[object]:
        if "op" not in condition:
            return (v for members in condition.values() for each in members for v in values(each))
        given = condition.get("value")
        return given if isinstance(given, list) else [given]

    listed = values({"all": experiment["targeting"]})
    return {*map(str, listed), *(each["user_id"] for each in experiment["overrides"])}


def without_user(manifest: Manifest, user_id: str, owners: Mapping[str, Sequence[str]]) -> Manifest:
    """`owners` has the user of each event in each group. Gives `manifest` if it is not affected.

    Thresholds stay, so every other event keeps its probability, and estimates are unbiased for
    everyone but the erased.
    """
    name, by_user = pseudonym(manifest.store_id, user_id), manifest.sampler.kind == "users"
    parts = {
        "groups": {
            key: _group_without(group, user_id, owners.get(key, ()), by_user)
            for key, group in manifest.groups.items()
        },
        "config": [
            {**period, "definition": renamed(period["definition"], user_id, name)}
            for period in manifest.config
        ],
        "refused": [event for event in manifest.refused if event.user_id != user_id],
        "links": manifest.links
        and {user: history for user, history in manifest.links.items() if user != user_id},
    }
    if all(part == getattr(manifest, field) for field, part in parts.items()):
        return manifest
    erased = sorted({*manifest.erased_users, name})
    return manifest.model_copy(update=parts | {"erased_users": erased}).sealed()


def without_unit(manifest: Manifest, unit: str, id: str) -> Manifest:
    """Of its config alone, as the unit's events go with its users."""
    name = pseudonym(manifest.store_id, qualified(unit, id))
    config = [
        {**period, "definition": renamed(period["definition"], id, name, unit)}
        for period in manifest.config
    ]
    is_same = config == manifest.config
    return manifest if is_same else manifest.model_copy(update={"config": config}).sealed()


def erased_among(manifest: Manifest, user_ids: Collection[str]) -> set[str]:
    by_name = pseudonyms(manifest.store_id, user_ids)
    return {by_name[name] for name in manifest.erased_users if name in by_name}


def _group_without(
    group: DrawnGroup, user_id: str, owners: Sequence[str], by_user: bool
) -> DrawnGroup:
    stays = [owner != user_id for owner in owners]
    if all(stays):
        return group
    rest = {
        "event_ids": list(compress(group.event_ids, stays)),
        "event_digests": list(compress(group.event_digests, stays)),
        "capped_users": [user for user in group.capped_users if user != user_id],
        "erased": group.erased + (1 if by_user else stays.count(False)),
    }
    return group.model_copy(update=rest)
