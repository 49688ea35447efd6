"""The counters behind health, so that reading it never depends on the number of exposures."""

from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Connection,
    Index,
    Integer,
    Table,
    Text,
    false,
    func,
    select,
)

from assign.audit.events.event import from_microseconds
from assign.store.schema import Insert, RowId, UtcTime, metadata, upsert


def _phase_key() -> tuple[Column[str], Column[int]]:
    return Column("experiment", Text, primary_key=True), Column("phase", Integer, primary_key=True)


phases = Table(
    "phase_health",
    metadata,
    *_phase_key(),
    Column("users", JSON, nullable=False),
    Column("users_in_several_groups", BigInteger, nullable=False),
    Column("mismatches", BigInteger, nullable=False),
    Column("erased_exposures", BigInteger, nullable=False, server_default="0"),
    Column("pruned_exposures", BigInteger, nullable=False, server_default="0"),
    # Retention has forgotten who was counted, so further users go to `late_users`.
    Column("is_final", Boolean, nullable=False, server_default=false()),
    Column("late_users", BigInteger, nullable=False, server_default="0"),
    # The team's own. Anyone can cause those of a browser token, so they are counted apart.
    Column("refused_reports", BigInteger, nullable=False, server_default="0"),
    Column("refused_from_browsers", BigInteger, nullable=False, server_default="0"),
    # In microseconds since 1970. Unlike the other counters, it heeds a unit's later exposures too.
    Column("last_exposure", BigInteger),
)

days = Table(
    "exposure_days",
    metadata,
    *_phase_key(),
    Column("day", Integer, primary_key=True),
    Column("group_key", Text, primary_key=True),
    Column("users", BigInteger, nullable=False),
)

mismatched_users = Table(
    "mismatched_users",
    metadata,
    *_phase_key(),
    Column("user_id", Text, primary_key=True),
    Column("group_key", Text, primary_key=True),
    sqlite_with_rowid=False,
)

senders = Table(
    "mismatch_senders",
    metadata,
    *_phase_key(),
    Column("token_id", Text, primary_key=True),
    Column("token_name", Text, nullable=False),
    Column("mismatches", BigInteger, nullable=False),
    Column("last_at", UtcTime, nullable=False),
)

examples = Table(
    "mismatch_examples",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("experiment", Text, nullable=False),
    Column("phase", Integer, nullable=False),
    Column("token_id", Text, nullable=False),
    Column("token_name", Text, nullable=False),
    Column("user_id", Text, nullable=False),
    Column("served", Text, nullable=False),
    Column("expected", Text),
    Column("time", UtcTime, nullable=False),
    Column("config_version", BigInteger),
    Column("event_id", Text),
    Index(None, "experiment", "phase"),
)


@upsert
def _lock(insert: Insert) -> Any:
    empty = insert(phases).values(users={}, users_in_several_groups=0, mismatches=0)
    return empty.on_conflict_do_update(
        index_elements=list(phases.primary_key), set_={"mismatches": phases.c.mismatches}
    ).returning(phases)


def lock(connection: Connection, experiment: str, phase: int) -> Any:
    """The phase's counters. Take these locks in order of experiment and phase."""
    return connection.execute(_lock(connection), {"experiment": experiment, "phase": phase}).one()


def update(connection: Connection, experiment: str, phase: int, **counters: object) -> None:
    connection.execute(phases.update().filter_by(experiment=experiment, phase=phase), counters)


@upsert
def _add_days(insert: Insert) -> Any:
    statement = insert(days)
    return statement.on_conflict_do_update(
        index_elements=list(days.primary_key),
        set_={"users": days.c.users + statement.excluded.users},
    )


def add_days(
    connection: Connection, experiment: str, phase: int, users: Mapping[tuple[str, int], int]
) -> None:
    rows = [
        {"experiment": experiment, "phase": phase, "group_key": group, "day": day, "users": change}
        for (group, day), change in users.items()
    ]
    connection.execute(_add_days(connection), rows)


@upsert
def _add_mismatched(insert: Insert) -> Any:
    pair = mismatched_users.c["user_id", "group_key"]
    return insert(mismatched_users).on_conflict_do_nothing().returning(*pair)


def add_mismatched_users(
    connection: Connection, experiment: str, phase: int, pairs: Collection[tuple[str, str]]
) -> set[tuple[str, str]]:
    """Those of the (user, group) pairs that are new."""
    rows = [
        {"experiment": experiment, "phase": phase, "user_id": user_id, "group_key": group}
        for user_id, group in pairs
    ]
    return {(user, group) for user, group in connection.execute(_add_mismatched(connection), rows)}


@upsert
def _add_to_sender(insert: Insert) -> Any:
    statement = insert(senders)
    new = statement.excluded
    return statement.on_conflict_do_update(
        index_elements=list(senders.primary_key),
        set_={"mismatches": senders.c.mismatches + new.mismatches, "last_at": new.last_at},
    ).returning(senders.c.mismatches)


def add_to_sender(connection: Connection, **columns: object) -> int:
    """The sender's new total."""
    total: int = connection.execute(_add_to_sender(connection), columns).scalar_one()
    return total


def add_examples(connection: Connection, rows: list[dict[str, Any]]) -> None:
    if rows:
        connection.execute(examples.insert(), rows)


def counters(connection: Connection, experiments: Collection[str]) -> dict[tuple[str, int], Any]:
    rows = connection.execute(select(phases).where(phases.c.experiment.in_(experiments)))
    return {(row.experiment, row.phase): row for row in rows}


def has_units(phase_counters: Any) -> bool:
    return bool(phase_counters and any(phase_counters.users.values()))


def last_exposures(connection: Connection, experiments: Collection[str]) -> dict[str, datetime]:
    """In any phase."""
    query = select(phases.c.experiment, func.max(phases.c.last_exposure))
    query = query.where(phases.c.experiment.in_(experiments)).group_by(phases.c.experiment)
    rows = connection.execute(query)
    return {key: from_microseconds(time) for key, time in rows if time}


def named_like(connection: Connection, prefix: str) -> list[tuple[str, int]]:
    query = select(*phases.primary_key).where(phases.c.experiment.startswith(prefix))
    return [(row.experiment, row.phase) for row in connection.execute(query)]


def details(connection: Connection, table: Table, experiment: str, phase: int) -> list[Any]:
    """One phase's rows of a table of days, senders or examples."""
    query = select(table).filter_by(experiment=experiment, phase=phase)
    return list(connection.execute(query.order_by(*table.primary_key)))
