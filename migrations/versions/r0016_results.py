"""The events that metrics read, and stored results."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"


def _phase_key() -> list[sa.Column[Any]]:
    return [
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("phase", sa.Integer, primary_key=True),
    ]


def upgrade() -> None:
    op.create_table(
        "kept_events",
        sa.Column("user_id", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("identity", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("experiment", sa.Text, primary_key=True),
        sa.Column("group_key", sa.Text, nullable=False),
        sa.Column("time", sa.BigInteger, nullable=False),
        sa.Column("value", sa.Double),
        sa.Column("attributes", sa.Text),
        sa.Column("only_in", sa.Text),
        sa.Column("is_extra", sa.Boolean, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "event_names",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("first_seen", sa.BigInteger, nullable=False),
        sa.Column("last_seen", sa.BigInteger, nullable=False),
        sa.Column("first_kept", sa.BigInteger),
        sa.Column("last_kept", sa.BigInteger),
        sa.Column("is_missed", sa.Boolean, nullable=False),
    )
    op.create_table(
        "data_changes",
        sa.Column("kind", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("day", sa.Integer, primary_key=True),
        sa.Column("version", sa.BigInteger, nullable=False, index=True),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "results",
        *_phase_key(),
        sa.Column("computed_at", sa.DateTime, nullable=False),
        sa.Column("version", sa.BigInteger, nullable=False),
        sa.Column("config", sa.Text, nullable=False),
        sa.Column("ends_at", sa.DateTime),
        sa.Column("ripens_at", sa.DateTime),
        sa.Column("due_at", sa.DateTime),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("figures", sa.Text, nullable=False),
        sa.Column("segments", sa.Text, nullable=False),
    )
    op.create_table(
        "decided_results",
        *_phase_key(),
        sa.Column("stopped_at", sa.DateTime, nullable=False),
        sa.Column("actor", sa.Text, nullable=False),
        sa.Column("is_settled", sa.Boolean, nullable=False),
        sa.Column("figures", sa.Text),
    )
    op.create_table("loaded_sums", *_phase_key(), sa.Column("sums", sa.Text, nullable=False))
    op.create_table(
        "results_lease",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("holder", sa.Text, nullable=False),
        sa.Column("until", sa.DateTime, nullable=False),
    )
