"""Each unit's first exposure to each group of a phase. Times are microseconds since 1970.

Write only under the writer lock. It keeps a unit to one row for each group, and makes `sequence`
rise in the order of commits, which an export's cursor relies on.

Units go in and out as one JSON value. With a row for each, SQLite's driver would hand Python's
lock back and forth per unit, and slow the decisions that the same process is serving.
"""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any

import msgspec
from sqlalchemy import (
    BigInteger,
    Column,
    Connection,
    Index,
    Integer,
    Table,
    Text,
    bindparam,
    exists,
    func,
    select,
    text,
)

from assign.audit.events.attribution import Exposure
from assign.store.schema import RowId, is_sqlite, look_up, metadata, use_indexes

# A holdout's members are kept as the exposures of a name that no experiment can have.
HOLDOUT_PREFIX = "holdout/"
# One row in this many is also in a small index, from which a large phase is sampled.
_STRIDE = 32
_IS_ON_STRIDE = text(f"sequence % {_STRIDE} = 0")


def _columns() -> list[Column[Any]]:
    return [
        Column("sequence", RowId, primary_key=True, autoincrement=False),
        Column("experiment", Text, nullable=False),
        Column("phase", Integer, nullable=False),
        Column("group_key", Text, nullable=False),
        Column("unit_id", Text, nullable=False),
        # Null if the user was erased, and the unit is something else, such as their account.
        Column("user_id", Text),
        Column("time", BigInteger, nullable=False),
        Column("config_version", BigInteger),
        # A JSON object of texts.
        Column("segments", Text),
        # For samples, in place of `time`, if it came too late to meet the events that followed it.
        Column("counts_from", BigInteger),
        # The `sequence` of the row that stood for this unit and group until this one came.
        Column("replaces", BigInteger),
    ]


def _index(name: str, *columns: str, where: Any = None) -> Index:
    name = f"ix_first_exposures_by_{name}"
    return Index(name, *columns, sqlite_where=where, postgresql_where=where)


exposures = Table(
    "first_exposures",
    metadata,
    *_columns(),
    # It has all that an event needs, so a join by unit never visits the table.
    _index("unit", "unit_id", "experiment", "phase", "group_key", "time", "counts_from"),
    _index("experiment", "experiment", "sequence"),
    _index("user", "user_id", where=text("user_id != unit_id")),
    _index("late", "experiment", where=text("counts_from IS NOT NULL")),
    _index("stride", "experiment", "phase", "sequence", "unit_id", where=_IS_ON_STRIDE),
)

# With these, an export shows the table as it was at one cursor, however long it takes.
replaced = Table(
    "replaced_exposures", metadata, *_columns(), Column("replaced_by", BigInteger, nullable=False)
)

_counter = Table(
    "exposure_sequence",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("last", BigInteger, nullable=False),
)


class NewRow(msgspec.Struct, array_like=True, gc=False):
    """The columns after `sequence`, in their order."""

    experiment: str
    phase: int
    group_key: str
    unit_id: str
    user_id: str | None
    time: int
    config_version: int | None
    segments: str | None
    counts_from: int | None = None
    replaces: int | None = None


def _insert(cell: str, rows: str) -> Any:
    cells = (cell.format(n, column.type) for n, column in enumerate(list(exposures.c)[1:]))
    return text(f"INSERT INTO {exposures.name} SELECT :first + {rows.format(', '.join(cells))}")


_SQLITE_INSERT = _insert("json_extract(value, '$[{}]')", "key, {} FROM json_each(:rows)")
_POSTGRESQL_INSERT = _insert(
    "CAST(value ->> {} AS {})",
    "ordinality - 1, {} FROM jsonb_array_elements(CAST(:rows AS JSONB)) WITH ORDINALITY",
)
# For rows that differ only in a user and a time, as most do, this takes a third as long.
_INSERT_PLAIN = """
    INSERT INTO first_exposures
        (sequence, experiment, phase, group_key, unit_id, user_id, time, config_version)
    SELECT :first + {}, :experiment, :phase, :group, key, key,
        CAST(value AS BIGINT), CAST(:version AS BIGINT)
    FROM {}
"""
_SQLITE_INSERT_PLAIN = text(_INSERT_PLAIN.format("rowid", "json_each(:times)"))
_POSTGRESQL_INSERT_PLAIN = text(
    _INSERT_PLAIN.format("ordinality - 1", "json_each_text(CAST(:times AS JSON)) WITH ORDINALITY")
)
_SHARED = attrgetter("experiment", "phase", "group_key", "config_version")
_SQLITE_FOUND = """
    SELECT * FROM first_exposures INDEXED BY ix_first_exposures_by_unit
    WHERE unit_id IN (SELECT value FROM json_each(:units))
        AND experiment = :experiment AND phase BETWEEN :first AND :last
"""
# Given `experiment =`, the planner takes a new experiment for an empty one, and reads all of its
# rows for each unit. Only the index by unit can serve a range of this pair.
_POSTGRESQL_FOUND = """
    SELECT probed.* FROM json_array_elements_text(CAST(:units AS JSON)) AS wanted (id), LATERAL (
        SELECT * FROM first_exposures WHERE unit_id = id AND phase BETWEEN :first AND :last
            AND (unit_id, experiment) BETWEEN (id, :experiment) AND (id, :experiment) OFFSET 0
    ) AS probed
"""
_FIRST_SECOND = "coalesce(counts_from, time) / 1000000"
_decode_for_events = msgspec.json.Decoder(dict[str, list[Exposure]]).decode
_IS_REPLACED = exposures.c.sequence == bindparam("old")
_KEEP_REPLACED = replaced.insert().from_select(
    replaced.c.keys(), select(exposures, bindparam("new", type_=BigInteger)).where(_IS_REPLACED)
)


def holdout_name(key: str, salt_fingerprint: str) -> str:
    """A holdout that is deleted and made again has another salt, and other members."""
    return f"{HOLDOUT_PREFIX}{key}/{salt_fingerprint}"


def holdout_key(name: str) -> str:
    return name.split("/")[1]


def last_sequence(connection: Connection) -> int:
    return connection.scalar(select(_counter.c.last)) or 0


def known(
    connection: Connection, experiment: str, phase: int, units: Collection[str]
) -> dict[str, dict[str, int]]:
    """For each group, those of the units that have an exposure there, with its time."""
    as_json = "json_group_object" if is_sqlite(connection) else "json_object_agg"
    query = f"SELECT group_key, CAST({as_json}(unit_id, time) AS TEXT) FROM found GROUP BY 1"
    found = _find(connection, query, experiment, phase, units)
    return {group: msgspec.json.decode(times) for group, times in found}


def of_units(
    connection: Connection, experiment: str, phase: int, units: Collection[str]
) -> list[Any]:
    return list(_find(connection, "SELECT * FROM found", experiment, phase, units))


def as_of(connection: Connection, experiment: str, units: Collection[str], until: int) -> list[Any]:
    """These units' rows in every phase, as they stood at a cursor, each with its first `second`."""
    query, found = f"SELECT *, {_FIRST_SECOND} AS second FROM found", []
    rows = list(_find(connection, query, experiment, None, units))
    while True:
        found += [row for row in rows if row.sequence <= until]
        if not (earlier := [r.replaces for r in rows if r.sequence > until and r.replaces]):
            return found
        rows = list(look_up(connection, replaced.c.sequence, earlier, query))


def _find(
    connection: Connection, query: str, experiment: str, phase: int | None, units: Collection[str]
) -> Iterable[Any]:
    found = _SQLITE_FOUND if is_sqlite(connection) else _POSTGRESQL_FOUND
    ids = msgspec.json.encode(list(units)).decode()
    given = {
        "experiment": experiment,
        "first": phase or 0,
        "last": phase or 2**31 - 1,
        "units": ids,
    }
    return connection.execute(text(f"WITH found AS ({found}) {query}"), given).all()


def for_events(connection: Connection, units: Collection[str]) -> dict[str, list[Exposure]]:
    """Each unit's, in every experiment."""
    if is_sqlite(connection):
        as_object, as_list, as_row = "json_group_object", "json_group_array", "json_array"
    else:
        as_object, as_list, as_row = "json_object_agg", "json_agg", "json_build_array"
    row = f"{as_row}(experiment, phase, group_key, {_FIRST_SECOND})"
    by_unit = f"SELECT unit_id, {as_list}({row}) AS own FROM found GROUP BY unit_id"
    own = "json(own)" if is_sqlite(connection) else "own"
    query = f"SELECT CAST({as_object}(unit_id, {own}) AS TEXT) FROM ({by_unit}) AS by_unit"
    return _decode_for_events(
        look_up(connection, exposures.c.unit_id, units, query).scalar() or "{}"
    )


def first_seconds(connection: Connection, sequences: Collection[int]) -> dict[int, int]:
    """From when each of these rows takes events."""
    query = f"SELECT sequence, {_FIRST_SECOND} FROM found"
    return dict(look_up(connection, exposures.c.sequence, sequences, query).all())


def count_late(connection: Connection, experiment: str, phase: int) -> int:
    late = exposures.c.experiment == experiment, exposures.c.counts_from.is_not(None)
    return connection.scalar(select(func.count()).where(*late, exposures.c.phase == phase)) or 0


def late_by_experiment(connection: Connection) -> dict[str, int]:
    query = select(exposures.c.experiment, func.count()).where(exposures.c.counts_from.is_not(None))
    return dict(connection.execute(query.group_by(exposures.c.experiment)).all())


def add(connection: Connection, rows: Sequence[NewRow]) -> None:
    """Also moves the rows that these replace out of the table."""
    if not rows:
        return
    last = last_sequence(connection)
    # Following the clock, numbers stay above every cursor given out, even after a restore.
    first = max(last + 1, time.time_ns() // 1_000)
    plain: dict[tuple[str, int, str, int | None], dict[str, int]] = defaultdict(dict)
    others = []
    for shared, alike in groupby(rows, _SHARED):
        times = plain[shared]
        for row in alike:
            if row.user_id != row.unit_id or row.segments or row.replaces or row.counts_from:
                others.append(row)
            else:
                times[row.unit_id] = row.time
    _add_others(connection, first, others)
    number = first + len(others)
    insert = _SQLITE_INSERT_PLAIN if is_sqlite(connection) else _POSTGRESQL_INSERT_PLAIN
    for (experiment, phase, group, version), times in plain.items():
        if not times:
            continue
        # In the order of the index by unit, each of its pages is visited once.
        encoded = msgspec.json.encode(times, order="sorted").decode()
        where = {"experiment": experiment, "phase": phase, "group": group, "version": version}
        connection.execute(insert, where | {"first": number, "times": encoded})
        number += len(times)
    counting = _counter.update() if last else _counter.insert().values(id=1)
    connection.execute(counting.values(last=first + len(rows) - 1))


def _add_others(connection: Connection, first: int, rows: list[NewRow]) -> None:
    rows.sort(key=attrgetter("unit_id"))
    moves = [{"old": row.replaces, "new": first + n} for n, row in enumerate(rows) if row.replaces]
    if moves:
        connection.execute(_KEEP_REPLACED, moves)
        connection.execute(exposures.delete().where(_IS_REPLACED), moves)
    if rows:
        insert = _SQLITE_INSERT if is_sqlite(connection) else _POSTGRESQL_INSERT
        connection.execute(insert, {"first": first, "rows": msgspec.json.encode(rows).decode()})


def page(
    connection: Connection, experiment: str | None, after: int, until: int, limit: int
) -> tuple[list[Any], int]:
    """The next rows as they stood at `until`, of one experiment or all, and where they end."""
    use_indexes(connection)

    def up_to(end: int, table: Table) -> Any:
        name, sequence = table.c.experiment, table.c.sequence
        own = name == experiment if experiment else ~name.startswith(HOLDOUT_PREFIX)
        return select(table).where(own, sequence > after, sequence <= end).order_by(sequence)

    rows = list(connection.execute(up_to(until, exposures).limit(limit)))
    end = rows[-1].sequence if len(rows) == limit else until
    standing = up_to(end, replaced).where(replaced.c.replaced_by > until).limit(limit)
    if since_replaced := list(connection.execute(standing)):
        rows = sorted(rows + since_replaced, key=attrgetter("sequence"))[:limit]
    return rows, rows[-1].sequence if len(rows) == limit else until


def predecessors(connection: Connection, sequences: Collection[int]) -> dict[int, int | None]:
    """What each of these replaced rows had itself replaced."""
    query = "SELECT sequence, replaces FROM found"
    return dict(look_up(connection, replaced.c.sequence, sequences, query).all())


def has_late(connection: Connection, experiment: str) -> bool:
    late = exposures.c.experiment == experiment, exposures.c.counts_from.is_not(None)
    return bool(connection.scalar(select(exists().where(*late))))


def some_units(connection: Connection, experiment: str, phase: int, one_in: int) -> set[str]:
    """From one to two in every `one_in`, spread evenly over the phase's time."""
    use_indexes(connection)
    query = select(exposures.c.unit_id).filter_by(experiment=experiment, phase=phase)
    if one_in >= _STRIDE:
        query, one_in = query.where(_IS_ON_STRIDE), one_in - one_in % _STRIDE
    return set(connection.scalars(query.where(exposures.c.sequence % one_in == 0)).all())


def of_id(connection: Connection, id: str) -> list[Any]:
    """Those of a unit or of a user, oldest first."""
    use_indexes(connection)
    unit, user = exposures.c["unit_id", "user_id"]
    own = select(exposures).where(unit == id)
    through_unit = select(exposures).where(user == id, user != unit)
    return sorted(connection.execute(own.union_all(through_unit)), key=attrgetter("time"))
