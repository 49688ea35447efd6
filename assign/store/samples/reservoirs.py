"""One reservoir for each experiment, sampler, phase, group and UTC day, with exact counters.

Its references to events are packed into parts. A batch adds a small part, and the parts are merged
into one when they have grown to twice what must be kept. Write under the writer lock.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import astuple
from sqlalchemy import (
    BigInteger,
    Column,
    Connection,
    Double,
    Integer,
    LargeBinary,
    Table,
    Text,
    UniqueConstraint,
    func,
    select,
)

from assign.audit.reservoirs.packed import Reference, pack, unpack
from assign.store.schema import RowId, insert_rows, look_up, metadata, remove_rows, use_indexes

reservoirs = Table(
    "packed_reservoirs",
    metadata,
    Column("id", RowId, primary_key=True, autoincrement=False),
    Column("experiment", Text, nullable=False),
    Column("phase", Integer, nullable=False),
    Column("group_key", Text, nullable=False),
    Column("day", Integer, nullable=False),
    Column("sampler", Text, nullable=False),
    Column("received", BigInteger, nullable=False),
    Column("total", Double),
    Column("total_rest", Double, nullable=False),
    Column("valued", BigInteger),
    Column("zeros", BigInteger),
    Column("threshold", Double),
    Column("merged", Integer, nullable=False),
    Column("unmerged", Integer, nullable=False),
    UniqueConstraint("day", "experiment", "sampler", "phase", "group_key", name="uq_reservoir_key"),
)

parts = Table(
    "reservoir_parts",
    metadata,
    Column("reservoir_id", BigInteger, nullable=False, index=True),
    Column("packed", LargeBinary, nullable=False),
)

_CHANGING = reservoirs.c.keys()[6:]
_REPLACE = "ON CONFLICT (id) DO UPDATE SET " + ", ".join(f"{c} = excluded.{c}" for c in _CHANGING)


class Key(NamedTuple):
    experiment: str
    phase: int
    group: str
    day: int
    sampler: str


class Reservoir(msgspec.Struct, gc=False):
    id: int
    key: Key
    received: int = 0
    total: float | None = 0.0
    """Of the events' values. None if it overflowed, or if 0.1.0 began the reservoir."""
    total_rest: float = 0.0
    """What rounding has left out of `total`, so that the order of events does not show in it."""
    valued: int | None = 0
    """The events that have a value. None, as is `zeros`, if 0.1.0 began the reservoir."""
    zeros: int | None = 0
    """Those whose value is 0, which a `weighted` sample cannot show."""
    threshold: float | None = None
    """As of the last merge. No larger rank can be in the sample."""
    merged: int = 0
    """How many references the last merge kept."""
    unmerged: int = 0


def of_keys(connection: Connection, keys: Collection[Key]) -> dict[Key, Reservoir]:
    """Those that do not exist yet are new and empty."""
    days, experiments = {key.day for key in keys}, {key.experiment for key in keys}
    found = {each.key: each for each in _select(connection, days, experiments)}
    if new := [key for key in keys if key not in found]:
        first = (connection.scalar(select(func.max(reservoirs.c.id))) or 0) + 1
        found |= {key: Reservoir(id, key) for id, key in enumerate(new, first)}
    return found


def in_days(
    connection: Connection, experiment: str, samplers: Collection[str], days: range
) -> list[Reservoir]:
    first, last = (
        connection.scalar(select(end(reservoirs.c.day))) or 0 for end in (func.min, func.max)
    )
    stored = range(max(first, days.start), min(last + 1, days.stop))
    return [
        each for each in _select(connection, stored, [experiment]) if each.key.sampler in samplers
    ]


def _select(
    connection: Connection, days: Collection[int], experiments: Collection[str]
) -> Iterator[Reservoir]:
    use_indexes(connection)
    wanted = reservoirs.c.day.in_(days), reservoirs.c.experiment.in_(experiments)
    for row in connection.execute(select(reservoirs).where(*wanted)):
        yield Reservoir(row[0], Key(*row[1:6]), *row[6:])


def ids_of_day(connection: Connection, day: int) -> list[int]:
    return list(connection.scalars(select(reservoirs.c.id).filter_by(day=day)))


def parts_of(connection: Connection, ids: Collection[int]) -> Sequence[bytes]:
    found = look_up(connection, parts.c.reservoir_id, ids, "SELECT packed FROM found")
    return found.scalars().all()


def references(connection: Connection, ids: Collection[int]) -> list[Reference]:
    return [each for packed in parts_of(connection, ids) for each in unpack(packed)]


def empty(connection: Connection, ids: Collection[int]) -> None:
    remove_rows(connection, parts.c.reservoir_id, ids)


def save(connection: Connection, changes: Sequence[tuple[Reservoir, list[Reference]]]) -> None:
    """Each reservoir, with the references that it gains."""
    rows = [(each.id, *each.key, *astuple(each)[2:]) for each, _ in changes]
    insert_rows(connection, reservoirs, rows, _REPLACE)
    insert_rows(connection, parts, [(each.id, pack(new)) for each, new in changes if new])
