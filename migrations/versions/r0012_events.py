"""Events stored once and held, links between users and units, and packed reservoirs by phase."""

import json
from datetime import datetime
from itertools import count
from typing import Any

import msgspec
import sqlalchemy as sa
from alembic import op
from mmh3 import hash64

revision = "0012"
down_revision = "0011"

# 0.1.0 needs this table for every batch of events, and answers its errors with a 503.
_REFUSING_VIEW = """
    CREATE FUNCTION upgraded_streams() RETURNS TABLE (
        experiment text, config_version bigint, newest float8, unfiled bigint
    ) LANGUAGE plpgsql AS $$ BEGIN
        RAISE read_only_sql_transaction
            USING MESSAGE = 'the store was upgraded; upgrade this replica';
    END $$;
    CREATE VIEW streams AS SELECT * FROM upgraded_streams()
"""
_PAGE_ROWS = 5_000
_ROW_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    _create_holds()
    _move_streams()
    _pack_reservoirs(*_create_samples())
    for table in ("streams", "reservoir_events", "reservoirs"):
        op.drop_table(table)
    if op.get_bind().dialect.name == "postgresql":
        op.execute(_REFUSING_VIEW)


def _key(name: str, kind: Any = sa.BigInteger) -> sa.Column[Any]:
    return sa.Column(name, kind, primary_key=True, autoincrement=False)


def _required(kind: Any, *names: str, **options: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False, **options) for name in names]


def _partial_index(table: str, column: str, condition: str) -> sa.Index:
    where = sa.text(condition)
    return sa.Index(f"ix_{table}_{column}", column, sqlite_where=where, postgresql_where=where)


def _create_holds() -> None:
    op.create_table(
        "event_numbers",
        _key("id", sa.Integer),
        *_required(sa.BigInteger, "last", "let_go", "swept"),
    )
    for name, more in ("held_ids", []), ("held_units", _required(sa.BigInteger, "second")):
        place = _key("part", sa.SmallInteger), _key("key"), _key("number")
        op.create_table(name, *place, *more, sqlite_with_rowid=False)
    op.create_table(
        "waiting_events",
        _key("number"),
        _key("unit", sa.Text),
        sa.Column("due", sa.Double),
        _partial_index("waiting_events", "due", "due >= 0"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "catch_ups",
        _key("id", _ROW_ID),
        *_required(sa.BigInteger, "key"),
        *_required(sa.Text, "experiment"),
        *_required(sa.Integer, "phase"),
        *_required(sa.Text, "group_key"),
        *_required(sa.BigInteger, "since", "until", "after", "last"),
    )
    op.create_table("let_go_marks", _key("key", _ROW_ID), *_required(sa.BigInteger, "second"))
    op.create_table(
        "unit_links",
        _key("user_id", sa.Text),
        _key("unit", sa.Text),
        _key("time"),
        _key("unit_id", sa.Text),
        sa.Column("counts_from", sa.BigInteger),
        *_required(sa.Boolean, "is_from_event"),
        sa.Column("arrived", sa.BigInteger),
        _partial_index("unit_links", "arrived", "arrived IS NOT NULL"),
        sqlite_with_rowid=False,
    )
    op.create_table("known_units", _key("unit", sa.Text), *_required(sa.BigInteger, "since"))
    op.create_table("erased_senders", _key("pseudonym", sa.Text))


def _move_streams() -> None:
    op.create_table(
        "event_progress",
        _key("experiment", sa.Text),
        _key("config_version"),
        *_required(sa.Double, "newest"),
        *_required(sa.BigInteger, "unfiled", "linked"),
        sa.Column("legacy_newest", sa.Double),
    )
    op.execute("""
        INSERT INTO event_progress
        SELECT experiment, config_version, newest, unfiled, 0, newest FROM streams
    """)
    # 0.1.0 held no event, so no exposure or link can reach back over those that it took in.
    query = sa.text("SELECT experiment, max(newest) FROM streams GROUP BY experiment")
    newest: dict[str, float] = dict(op.get_bind().execute(query).all())
    if newest:
        op.execute(f"INSERT INTO let_go_marks VALUES (0, {int(max(newest.values()))})")
    if "" in newest:
        op.execute(f"INSERT INTO known_units VALUES ('user_id', {int(newest['']) + 1})")


def _create_samples() -> tuple[sa.Table, sa.Table]:
    events = op.create_table(
        "events",
        _key("number", _ROW_ID),
        *_required(sa.Integer, "day"),
        *_required(sa.BigInteger, "held_from"),
        *_required(sa.Boolean, "is_counted"),
        *_required(sa.Text, "user_id", "body"),
        sa.Index("ix_events_day_number", "day", "number"),
    )
    key = ("day", "experiment", "sampler", "phase", "group_key")
    op.create_table(
        "packed_reservoirs",
        _key("id", _ROW_ID),
        *_required(sa.Text, "experiment"),
        *_required(sa.Integer, "phase"),
        *_required(sa.Text, "group_key"),
        *_required(sa.Integer, "day"),
        *_required(sa.Text, "sampler"),
        *_required(sa.BigInteger, "received"),
        sa.Column("total", sa.Double),
        *_required(sa.Double, "total_rest"),
        sa.Column("valued", sa.BigInteger),
        sa.Column("zeros", sa.BigInteger),
        sa.Column("threshold", sa.Double),
        *_required(sa.Integer, "merged", "unmerged"),
        sa.UniqueConstraint(*key, name="uq_reservoir_key"),
    )
    parts = op.create_table(
        "reservoir_parts",
        *_required(sa.BigInteger, "reservoir_id", index=True),
        *_required(sa.LargeBinary, "packed"),
    )
    return events, parts


def _pack_reservoirs(events: sa.Table, parts: sa.Table) -> None:
    """SQL cannot pack them. A page at a time keeps the transaction from looking abandoned."""
    connection, numbers = op.get_bind(), count(1)
    op.execute("""
        INSERT INTO packed_reservoirs
        SELECT id, experiment, 0, group_key, day, sampler, received, NULL, 0, NULL, NULL,
            threshold, 0, (SELECT count(*) FROM reservoir_events WHERE reservoir_id = id)
        FROM reservoirs
    """)
    rows = sa.text("SELECT * FROM reservoir_events WHERE reservoir_id = :id")
    stored: dict[tuple[int, int], int] = {}
    last_day = None
    for id, day in connection.execute(sa.text("SELECT id, day FROM reservoirs ORDER BY day")).all():
        if day != last_day:  # Only the reservoirs of one day can share an event.
            stored, last_day = {}, day
        found = connection.execute(rows, {"id": id}).all()
        for start in range(0, len(found), _PAGE_ROWS):
            new, references = [], []
            for row in found[start : start + _PAGE_ROWS]:
                if (content := hash64(row.event or row.user_id)) not in stored:
                    stored[content] = next(numbers)
                    new.append(_event(row, stored[content], day))
                id_hash = hash64(row.event_id or row.unit)[0]
                references.append([row.rank, id_hash, stored[content], 1, row.history_rank])
            if new:
                connection.execute(events.insert(), new)
            packed = msgspec.msgpack.encode(references)
            connection.execute(parts.insert().values(reservoir_id=id, packed=packed))
    if last := next(numbers) - 1:
        op.execute(f"INSERT INTO event_numbers VALUES (1, {last}, {last}, {last})")


def _event(row: Any, number: int, day: int) -> dict[str, object]:
    """A row with no event holds the place of an erased one."""
    body = ""
    if row.event:
        content = json.loads(row.event)
        body = json.dumps(content | {"time": datetime.fromisoformat(content["time"]).timestamp()})
    fixed = {"held_from": 0, "is_counted": True}
    return fixed | {"number": number, "day": day, "user_id": row.user_id, "body": body}
