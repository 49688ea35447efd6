"""Retention and erasure."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "erasures",
        sa.Column("pseudonym", sa.Text, primary_key=True),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("actor", sa.Text, nullable=False),
        sa.Column("reason", sa.Text, nullable=False),
        sa.Column("requested_at", sa.DateTime, nullable=False),
        sa.Column("completed_at", sa.DateTime),
    )
    op.create_table(
        "retention_horizons",
        sa.Column("subject", sa.Text, primary_key=True),
        sa.Column("first_day", sa.Integer, nullable=False),
    )
    op.create_table(
        "pruned_users",
        sa.Column("experiment", sa.Text, primary_key=True),
        sa.Column("phase", sa.Integer, primary_key=True),
        sa.Column("fingerprint", sa.BigInteger, primary_key=True),
        sa.Column("group_key", sa.Text, primary_key=True),
        sqlite_with_rowid=False,
    )
    for name in ("erased_exposures", "pruned_exposures", "late_users"):
        counter = sa.Column(name, sa.BigInteger, nullable=False, server_default="0")
        op.add_column("phase_health", counter)
    is_final = sa.Column("is_final", sa.Boolean, nullable=False, server_default=sa.false())
    op.add_column("phase_health", is_final)
