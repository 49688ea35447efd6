"""Every config change ever made. Rows are only added, except that an erasure edits an id out,
and that a server corrects the date of a change that it saw arrive from a fast clock.

A row leaves out the long lists that it shares with the record's last row: see `audit.abridging`.
"""

from collections.abc import Collection, Iterable, Iterator
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from sqlalchemy import (
    JSON,
    BigInteger,
    Column,
    Connection,
    Index,
    Table,
    Text,
    case,
    cast,
    exists,
    func,
    or_,
    select,
)

from assign.audit.events.abridging import SHARED, abridged, dropped, restored
from assign.store.config.records import Document, read_document
from assign.store.schema import RowId, UtcTime, metadata

changes = Table(
    "changes",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("config_version", BigInteger, nullable=False, index=True),
    Column("time", UtcTime, nullable=False, index=True),
    Column("actor", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("key", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("before", JSON(none_as_null=True)),
    Column("after", JSON(none_as_null=True)),
    Column("approved_by", Text),
    Column("proposal_id", Text),
    Index(None, "kind", "key", "id"),
)
# As text, so that a damaged one fails no query.
_SIDES = _BEFORE, _AFTER = [
    cast(side, Text).label(side.name) for side in changes.c["before", "after"]
]

# Clocks that differ by more than this are not merely out of step: one of them is wrong.
CLOCK_SKEW = timedelta(minutes=1)


class Revision(NamedTuple):
    key: str
    config_version: int
    time: datetime
    actor: str
    document: Document


def add(
    connection: Connection, before: Document | None, after: Document | None, **columns: Any
) -> None:
    if before and after:
        rest, shared = abridged(before, after)
        if shared:
            before, after = dropped(before, shared), rest | {SHARED: shared}
    connection.execute(changes.insert().values(before=before, after=after, **columns))


def page(
    connection: Connection,
    *,
    kind: str | None,
    key: str | None,
    before_id: int | None,
    limit: int,
    without_kinds: Collection[str],
) -> Iterator[dict[str, Any]]:
    """Newest first. An erasure's reason shows on its own row, and not on the edits it made."""
    other = changes.alias()
    is_by_erasure = (changes.c.kind != "erasure") & exists().where(
        other.c.config_version == changes.c.config_version, other.c.kind == "erasure"
    )
    reason = case((is_by_erasure, "A user was erased"), else_=changes.c.reason).label("reason")
    columns = (each for each in changes.c if each.name not in ("reason", "before", "after"))
    query = select(*columns, reason, *_SIDES).order_by(changes.c.id.desc()).limit(limit)
    if kind is not None:
        query = query.where(changes.c.kind == kind)
    if without_kinds:
        query = query.where(changes.c.kind.not_in(without_kinds))
    if key is not None:
        query = query.where(changes.c.key == key)
    if before_id is not None:
        query = query.where(changes.c.id < before_id)
    for row in connection.execute(query).mappings():
        yield dict(row) | {side: _side(row["key"], row[side]) for side in ("before", "after")}


def headings(connection: Connection, after_version: int) -> list[Any]:
    """Oldest first, without their reasons and documents."""
    columns = changes.c["id", "config_version", "time", "actor", "action", "kind", "key"]
    query = select(*columns).where(changes.c.config_version > after_version)
    return list(connection.execute(query.order_by(changes.c.config_version, changes.c.id)))


def revisions(connection: Connection, keys: Collection[str]) -> Iterator[Revision]:
    """Every past and present record of these experiments, by key and then oldest first."""
    query = (
        select(changes.c.key, changes.c.config_version, changes.c.time, changes.c.actor, _AFTER)
        .where(changes.c.kind == "experiment", changes.c.key.in_(keys))
        .order_by(changes.c.key, changes.c.id)
    )
    document: Document = {}
    for key, config_version, time, actor, stored in connection.execute(query):
        document = _whole(document, [read_document(key, stored or "")])
        yield Revision(key, config_version, time, actor, document)


def document_at(connection: Connection, kind: str, key: str, time: datetime) -> Document | None:
    own = (changes.c.kind == kind) & (changes.c.key == key)
    # By id from there on, as a row that a fast clock dated later can still come before.
    last = connection.scalar(select(func.max(changes.c.id)).where(own, changes.c.time <= time))
    query = select(_AFTER).where(own, changes.c.id <= (last or 0))
    later: list[Document] = []
    with connection.scalars(query.order_by(changes.c.id.desc())) as texts:
        for document in (_side(key, text) for text in texts):
            if document is None or SHARED not in document:
                return document and _whole(document, reversed(later))
            later.append(document)
    return None


def _whole(document: Document, later: Iterable[Document]) -> Document:
    for stored in later:
        try:
            document = restored(document, stored, stored.get(SHARED, {}))
            document.pop(SHARED, None)
        except (LookupError, TypeError, ValueError, AttributeError):
            document = stored  # What it shares is lost, so no record will accept it.
    return document


def _side(key: str, text: str | None) -> Document | None:
    return None if text is None else read_document(key, text)


def version_at(connection: Connection, time: datetime, **record: str) -> int:
    """Of the last change up to `time`, or 0. `record` narrows it to one `kind` and `key`."""
    query = select(func.max(changes.c.config_version)).where(changes.c.time <= time)
    return connection.scalar(query.filter_by(**record)) or 0


def mentioning(connection: Connection, kind: str, text: str) -> dict[int, str]:
    """The keys of the changes whose documents' JSON may hold `text`, by id."""
    sides = (side.contains(text, autoescape=True) for side in _SIDES)
    query = select(changes.c.id, changes.c.key).filter_by(kind=kind).where(or_(*sides))
    return {id: key for id, key in connection.execute(query)}  # noqa: C416


def creations(connection: Connection, kind: str) -> list[tuple[str, str, Document]]:
    """Each key that was created, who did it, and what they made. Oldest first."""
    query = select(changes.c.key, changes.c.actor, _AFTER).filter_by(kind=kind, action="created")
    rows = connection.execute(query.order_by(changes.c.id))
    return [(key, actor, _side(key, text) or {}) for key, actor, text in rows]


def started_since(connection: Connection, keys: Collection[str], time: datetime) -> set[str]:
    """Those of these experiments that were not running at some change after `time`."""
    query = select(changes.c.key, _BEFORE).where(
        changes.c.kind == "experiment", changes.c.key.in_(keys), changes.c.time > time
    )
    rows = connection.execute(query)
    return {key for key, text in rows if (_side(key, text) or {}).get("status") != "running"}


def documents(connection: Connection, id: int) -> list[Document | None]:
    """Before and after."""
    key, *sides = connection.execute(select(changes.c.key, *_SIDES).filter_by(id=id)).one()
    return [_side(key, text) for text in sides]


def rewrite(
    connection: Connection, id: int, before: Document | None, after: Document | None
) -> None:
    connection.execute(changes.update().filter_by(id=id).values(before=before, after=after))


def has_version(connection: Connection, config_version: int) -> bool:
    query = select(changes.c.id).filter_by(config_version=config_version).limit(1)
    return config_version == 0 or connection.scalar(query) is not None


def is_ahead(connection: Connection, time: datetime, now: datetime) -> bool:
    """Whether a fast clock gave `time`. If `now` is before several changes, and after none, it is
    `now` that is wrong."""
    if time - now <= CLOCK_SKEW:
        return False
    query = select(func.min(changes.c.time), func.count(changes.c.config_version.distinct()))
    first, versions = connection.execute(query).one()
    return bool(versions < 2 or first <= now)


def redate(connection: Connection, after_version: int, now: datetime) -> None:
    ahead = changes.update().where(changes.c.config_version > after_version, changes.c.time > now)
    connection.execute(ahead.values(time=now))
