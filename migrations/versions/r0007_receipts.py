"""Receipts for requests that may be sent twice."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    if op.get_bind().dialect.name == "postgresql":
        # 0.1.0 takes this lock first for a batch of events, which could otherwise deadlock with us.
        op.execute("LOCK TABLE store_state IN SHARE ROW EXCLUSIVE MODE")
    op.create_table(
        "receipts",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("content_digest", sa.Text, nullable=False),
        sa.Column("created_at", sa.DateTime, nullable=False, index=True),
        sa.Column("answer", sa.LargeBinary),
    )
