"""Exposures by unit, with segments, in the order of their commits."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

# 0.1.0 reads before it writes, and answers this error with a 503. So its replicas keep their
# spools and their senders retry, and none of them gives an empty export for a whole one.
_REFUSING_VIEW = """
    CREATE FUNCTION upgraded_exposures() RETURNS TABLE (
        experiment text, phase integer, user_id text, group_key text, "time" bigint,
        config_version bigint
    ) LANGUAGE plpgsql AS $$ BEGIN
        RAISE read_only_sql_transaction
            USING MESSAGE = 'the store was upgraded; upgrade this replica';
    END $$;
    CREATE VIEW exposures AS SELECT * FROM upgraded_exposures()
"""


def upgrade() -> None:
    is_postgresql = op.get_bind().dialect.name == "postgresql"
    if is_postgresql:
        op.execute("LOCK TABLE exposures")  # Waits for the writes under way.
    op.create_table("first_exposures", *_columns())
    op.create_table(
        "replaced_exposures", *_columns(), sa.Column("replaced_by", sa.BigInteger, nullable=False)
    )
    op.create_table(
        "exposure_sequence",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("last", sa.BigInteger, nullable=False),
    )
    op.execute("""
        INSERT INTO first_exposures
            (sequence, experiment, phase, group_key, unit_id, user_id, time, config_version)
        SELECT row_number() OVER (ORDER BY experiment, phase, user_id, group_key),
            experiment, phase, group_key, user_id, user_id, time, config_version
        FROM exposures
    """)
    op.execute("""
        INSERT INTO exposure_sequence
        SELECT 1, sequence FROM first_exposures ORDER BY sequence DESC LIMIT 1
    """)
    op.drop_table("exposures")  # On SQLite, 0.1.0 answers a missing table with a 503.
    if is_postgresql:
        op.execute(_REFUSING_VIEW)
    _index("unit", "unit_id", "experiment", "phase", "group_key", "time", "counts_from")
    _index("experiment", "experiment", "sequence")
    _index("user", "user_id", where=sa.text("user_id != unit_id"))
    _index("late", "experiment", where=sa.text("counts_from IS NOT NULL"))
    on_stride = sa.text("sequence % 32 = 0")
    _index("stride", "experiment", "phase", "sequence", "unit_id", where=on_stride)


def _columns() -> list[sa.Column[Any]]:
    row_id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    return [
        sa.Column("sequence", row_id, primary_key=True, autoincrement=False),
        sa.Column("experiment", sa.Text, nullable=False),
        sa.Column("phase", sa.Integer, nullable=False),
        sa.Column("group_key", sa.Text, nullable=False),
        sa.Column("unit_id", sa.Text, nullable=False),
        sa.Column("user_id", sa.Text),
        sa.Column("time", sa.BigInteger, nullable=False),
        sa.Column("config_version", sa.BigInteger),
        sa.Column("segments", sa.Text),
        sa.Column("counts_from", sa.BigInteger),
        sa.Column("replaces", sa.BigInteger),
    ]


def _index(name: str, *columns: str, where: sa.TextClause | None = None) -> None:
    table = "first_exposures"
    op.create_index(
        f"ix_{table}_by_{name}", table, list(columns), sqlite_where=where, postgresql_where=where
    )
