"""The SDK processes seen, and what they dropped."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "clients",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("sequence", sa.BigInteger, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("host", sa.Text, nullable=False),
        sa.Column("version", sa.Text, nullable=False),
        sa.Column("store_id", sa.Text),
        sa.Column("config_version", sa.BigInteger),
        sa.Column("closed", sa.Boolean, nullable=False),
        sa.Column("dropped_exposures", sa.JSON, nullable=False),
        sa.Column("dropped_events", sa.JSON, nullable=False),
        sa.Column("last_seen", sa.DateTime, nullable=False, index=True),
    )
    op.create_table(
        "client_drops",
        sa.Column("experiment", sa.Text, primary_key=True),
        sa.Column("exposures", sa.BigInteger, nullable=False),
        sa.Column("events", sa.BigInteger, nullable=False),
    )
