"""Refused reports, the spools' progress and bad lines, and each client's token."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    row_id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    refused = sa.Column("refused_reports", sa.BigInteger, nullable=False, server_default="0")
    op.add_column("phase_health", refused)
    op.add_column("clients", sa.Column("token_id", sa.Text))
    op.create_table(
        "refusal_digests",
        sa.Column("id", row_id, primary_key=True),
        sa.Column("digest", sa.BigInteger, nullable=False),
        sa.UniqueConstraint("digest", name="uq_refusal_digests_digest"),
    )
    op.create_table(
        "refusal_senders",
        sa.Column("experiment", sa.Text, primary_key=True),
        sa.Column("phase", sa.Integer, primary_key=True),
        sa.Column("token_id", sa.Text, primary_key=True),
        sa.Column("code", sa.Text, primary_key=True),
        sa.Column("token_name", sa.Text, nullable=False),
        sa.Column("refused_reports", sa.BigInteger, nullable=False),
        sa.Column("last_at", sa.DateTime, nullable=False),
    )
    op.create_table(
        "refusal_examples",
        sa.Column("id", row_id, primary_key=True),
        sa.Column("experiment", sa.Text, nullable=False),
        sa.Column("phase", sa.Integer, nullable=False),
        sa.Column("token_id", sa.Text, nullable=False),
        sa.Column("token_name", sa.Text, nullable=False),
        sa.Column("source", sa.Text, nullable=False),
        sa.Column("user_id", sa.Text),
        sa.Column("code", sa.Text, nullable=False),
        sa.Column("message", sa.Text, nullable=False),
        sa.Column("refused_at", sa.DateTime, nullable=False),
        sa.Index("ix_refusal_examples_experiment_phase", "experiment", "phase"),
    )
    op.create_table(
        "spool_progress",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("host", sa.Text, nullable=False),
        sa.Column("stored_until", sa.DateTime, nullable=False),
        sa.Column("reported_at", sa.DateTime, nullable=False),
    )
    op.create_table(
        "set_aside_lines",
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("experiment", sa.Text),
        sa.Column("line", sa.Text, nullable=False),
        sa.Column("cause", sa.Text, nullable=False),
        sa.Column("set_aside_at", sa.DateTime, nullable=False),
        sa.Index("ix_set_aside_lines_experiment", "experiment"),
    )
