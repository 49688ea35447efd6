"""When each thing that results rest on last changed, so that only what has changed is redone.

It is kept by the day of the data, as today's events are nothing to a phase that ended last week.
Write under the writer lock, which makes versions rise in the order of commits.
"""

import time
from collections import defaultdict
from collections.abc import Collection
from typing import Literal

from sqlalchemy import BigInteger, Column, Connection, Integer, Table, Text, func, select

from assign.store.schema import insert_rows, metadata

# Events by name, links by their unit's name, and a phase's exposures or loaded sums.
Kind = Literal["event", "unit", "phase"]
Input = tuple[Kind, str]
# For each input, pairs of a day and a version.
Changes = dict[Input, list[tuple[int, int]]]

data_changes = Table(
    "data_changes",
    metadata,
    Column("kind", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("day", Integer, primary_key=True),
    Column("version", BigInteger, nullable=False, index=True),
    sqlite_with_rowid=False,
)

_VERSION = select(func.max(data_changes.c.version))
_REPLACE = "ON CONFLICT (kind, name, day) DO UPDATE SET version = excluded.version"


def phase_name(name: str, phase: int) -> str:
    return f"{name} {phase}"


def version(connection: Connection) -> int:
    return connection.scalar(_VERSION) or 0


def note(connection: Connection, kind: Kind, days: Collection[tuple[str, int]]) -> None:
    if days:
        # Following the clock, versions stay above all that were read, even after a restore.
        new = max(version(connection) + 1, time.time_ns() // 1_000)
        insert_rows(connection, data_changes, [(kind, *each, new) for each in days], _REPLACE)


def note_phases(connection: Connection, phases: Collection[tuple[str, int]]) -> None:
    note(connection, "phase", {(phase_name(*each), 0) for each in phases})


def since(connection: Connection, after: int, names: Collection[str] | None = None) -> Changes:
    query = select(data_changes).where(data_changes.c.version > after)
    if names is not None:
        query = query.where(data_changes.c.name.in_(names))
    found = defaultdict(list)
    for kind, name, day, changed in connection.execute(query):
        found[kind, name].append((day, changed))
    return found
