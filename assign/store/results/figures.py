"""Stored results, those that a stop has kept, and loaded sums.

`name` is as the exposures have it: an experiment's key, or the name of a holdout's members.
"""

from collections.abc import Callable, Collection
from datetime import datetime
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Connection,
    Integer,
    Table,
    Text,
    bindparam,
    func,
    or_,
    select,
)

from assign.store.config import records
from assign.store.schema import Insert, UtcTime, metadata, upsert

Key = tuple[str, int]


def _key() -> tuple[Column[str], Column[int]]:
    return Column("name", Text, primary_key=True), Column("phase", Integer, primary_key=True)


results = Table(
    "results",
    metadata,
    *_key(),
    Column("computed_at", UtcTime, nullable=False),
    Column("version", BigInteger, nullable=False),
    Column("config", Text, nullable=False),
    Column("ends_at", UtcTime),
    Column("ripens_at", UtcTime),
    Column("due_at", UtcTime),
    # JSON, from the shortest to the longest, as SQLite reads a row from its start.
    Column("state", Text, nullable=False),
    Column("figures", Text, nullable=False),
    Column("segments", Text, nullable=False),
)

decisions = Table(
    "decided_results",
    metadata,
    *_key(),
    Column("stopped_at", UtcTime, nullable=False),
    Column("actor", Text, nullable=False),
    # Once figures have been computed after the stop. Until then, any that were up to date at it.
    Column("is_settled", Boolean, nullable=False),
    Column("figures", Text),
)

loaded_sums = Table("loaded_sums", metadata, *_key(), Column("sums", Text, nullable=False))


class Basis(NamedTuple):
    """What stored figures were computed from."""

    computed_at: datetime
    version: int
    """Of the data: see `changes`."""
    config: str
    """A digest."""
    ends_at: datetime | None
    ripens_at: datetime | None
    """Before this, time alone cannot change them."""
    due_at: datetime | None
    """When they are worth redoing for that."""


def _is(table: Table, key: Key) -> Any:
    return (table.c.name == key[0]) & (table.c.phase == key[1])


def bases(connection: Connection, key: Key | None = None) -> dict[Key, Basis]:
    query = select(*results.primary_key, *results.c[Basis._fields])
    rows = connection.execute(query.where(_is(results, key)) if key else query)
    return {(name, phase): Basis(*rest) for name, phase, *rest in rows}


def states(connection: Connection, names: Collection[str]) -> dict[Key, str]:
    query = select(*results.c["name", "phase", "state"]).where(results.c.name.in_(names))
    return {(name, phase): state for name, phase, state in connection.execute(query)}


def document(connection: Connection, key: Key, column: str) -> str:
    text: str = connection.execute(select(results.c[column]).where(_is(results, key))).scalar_one()
    return text


@upsert
def _put(insert: Insert) -> Any:
    statement = insert(results)
    new, begun = statement.excluded, results.c.computed_at
    return statement.on_conflict_do_update(
        index_elements=list(results.primary_key),
        set_={column.name: new[column.name] for column in results.c if not column.primary_key},
        where=or_(begun <= new.computed_at, begun > bindparam("now", type_=UtcTime)),
    )


def put(connection: Connection, key: Key, basis: Basis, **documents: str) -> None:
    """Unless figures that were begun later are there already, and not by a fast clock."""
    row = {"name": key[0], "phase": key[1]} | basis._asdict() | documents
    connection.execute(_put(connection), row | {"now": records.clock(connection)})


def renew(connection: Connection, key: Key, basis: Basis) -> None:
    """Lets the figures stand for newer data and config."""
    connection.execute(results.update().where(_is(results, key)), basis._asdict())


def keep_decision(
    connection: Connection, key: Key, time: datetime, actor: str, figures: str | None
) -> None:
    drop_decision(connection, key)
    row = {"name": key[0], "phase": key[1], "stopped_at": time, "actor": actor, "figures": figures}
    connection.execute(decisions.insert(), row | {"is_settled": False})


def unsettled_decisions(connection: Connection) -> set[Key]:
    query = select(decisions.c.name, decisions.c.phase).where(~decisions.c.is_settled)
    return {(name, phase) for name, phase in connection.execute(query)}


def settle_decision(connection: Connection, key: Key, stopped_at: datetime, figures: str) -> None:
    waiting = _is(decisions, key), decisions.c.stopped_at == stopped_at, ~decisions.c.is_settled
    connection.execute(decisions.update().where(*waiting).values(figures=figures, is_settled=True))


def drop_decision(connection: Connection, key: Key) -> None:
    connection.execute(decisions.delete().where(_is(decisions, key)))


def decision(connection: Connection, key: Key) -> Any:
    return connection.execute(select(decisions).where(_is(decisions, key))).first()


def sums(connection: Connection, key: Key) -> str | None:
    text: str | None = connection.scalar(select(loaded_sums.c.sums).where(_is(loaded_sums, key)))
    return text


def set_sums(connection: Connection, key: Key, text: str | None) -> None:
    connection.execute(loaded_sums.delete().where(_is(loaded_sums, key)))
    if text is not None:
        connection.execute(loaded_sums.insert().values(name=key[0], phase=key[1], sums=text))


def blank_segment(connection: Connection, value: str) -> None:
    """A segment's value may be a user's id."""
    for column, field in ((results.c.segments, "value"), (loaded_sums.c.sums, "segment_value")):
        old, new = (msgspec.json.encode({field: v}).decode()[1:-1] for v in (value, "(erased)"))
        naming = column.table.update().where(column.contains(old, autoescape=True))
        connection.execute(naming.values({column: func.replace(column, old, new)}))


def rewrite_figures(connection: Connection, holding: str, rewrite: Callable[[str], str]) -> None:
    """The latest and the kept ones whose JSON has this text, in any letter case."""
    for table in (results, decisions):
        has_it = table.c.figures.icontains(holding, autoescape=True)
        query = select(table.c.name, table.c.phase, table.c.figures).where(has_it)
        for name, phase, text in connection.execute(query).all():
            unchanged = _is(table, (name, phase)), table.c.figures == text
            connection.execute(table.update().where(*unchanged).values(figures=rewrite(text)))
