"""Reading the current records.

A record that this release cannot read, such as one with a newer release's field, stops nothing but
itself. Lists set it apart, and asking for it by key is refused, so it is never overwritten.
"""

import re
from typing import TypeVar

from pydantic import Field, ValidationError

from assign.errors import Conflict, NotFound
from assign.services.config.records import Record, StoreSettings
from assign.services.fields import KEY_PATTERN, Model, problems
from assign.store.config import records
from assign.store.database import Connection, Database

RecordT = TypeVar("RecordT", bound=Record)

# The kind and key under which the store's settings are kept beside the records.
SETTINGS_KEY = "settings", "store"


class Unreadable(Model):
    """A stored record that this release cannot read. It is kept as it is."""

    kind: str
    key: str
    problem: str
    document: records.Document = Field(default_factory=dict, exclude=True)

    def __str__(self) -> str:
        return (
            f"{self.kind} {self.key!r} is unreadable ({self.problem}); it is kept as it is, "
            "and a newer release of assign may have saved it"
        )

    def refusal(self) -> Conflict:
        return Conflict(str(self), code="unreadable_record")


def parse(kind: type[RecordT], key: str, document: records.Document) -> RecordT | Unreadable:
    try:
        return kind.model_validate(document)
    except ValidationError as error:
        first = problems(error)[0]
        is_new = error.errors()[0]["type"] == "extra_forbidden"
        problem = f"unknown field {first.field}" if is_new else str(first)
        return Unreadable(kind=kind.kind, key=key, problem=problem, document=document)


def required(found: RecordT | Unreadable) -> RecordT:
    if isinstance(found, Unreadable):
        raise found.refusal()
    return found


def stored(connection: Connection, kind: type[RecordT], key: str) -> RecordT | Unreadable | None:
    # A key from a URL can hold characters that PostgreSQL would fail on.
    document = records.get(connection, kind.kind, key) if re.fullmatch(KEY_PATTERN, key) else None
    return None if document is None else parse(kind, key, document)


def find(connection: Connection, kind: type[RecordT], key: str) -> RecordT | None:
    found = stored(connection, kind, key)
    return None if found is None else required(found)


def get(connection: Connection, kind: type[RecordT], key: str) -> RecordT:
    record = find(connection, kind, key)
    if record is None:
        raise NotFound(f"no {kind.kind} {key!r}", code=f"unknown_{kind.kind}")
    return record


def all_stored(
    connection: Connection, kind: type[RecordT], **fields: str
) -> list[RecordT | Unreadable]:
    """By key. `fields` keeps those with the given values, such as `layer="checkout"`."""
    documents = records.documents(connection, kind.kind, changed_after=0, **fields)
    return [parse(kind, key, document) for key, document in documents.items()]


def every(connection: Connection, kind: type[RecordT], **fields: str) -> list[RecordT]:
    """The readable ones of `all_stored`."""
    return [each for each in all_stored(connection, kind, **fields) if isinstance(each, kind)]


def list_stored(database: Database, kind: type[RecordT]) -> list[RecordT | Unreadable]:
    with database.read() as connection:
        return all_stored(connection, kind)


def list_unreadable(database: Database, kind: type[Record]) -> list[Unreadable]:
    return [each for each in list_stored(database, kind) if isinstance(each, Unreadable)]


def store_settings(connection: Connection) -> StoreSettings:
    """Damaged ones require approval, until an admin saves them again."""
    document = records.get(connection, *SETTINGS_KEY) or {}
    try:
        settings = StoreSettings.model_validate(document, extra="ignore")
    except ValidationError:
        return StoreSettings(require_approval=True)
    return StoreSettings(require_approval=True) if "damaged_json" in document else settings
