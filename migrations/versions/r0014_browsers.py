"""Browser tokens: their origins, and what they have sent."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    op.add_column("tokens", sa.Column("origins", sa.Text, nullable=False, server_default=""))
    refused = sa.Column("refused_from_browsers", sa.BigInteger, nullable=False, server_default="0")
    op.add_column("phase_health", refused)
    op.create_table(
        "browser_senders",
        sa.Column("experiment", sa.Text, primary_key=True),
        sa.Column("phase", sa.Integer, primary_key=True),
        sa.Column("token_id", sa.Text, primary_key=True),
        sa.Column("token_name", sa.Text, nullable=False),
        sa.Column("exposures", sa.BigInteger, nullable=False),
        sa.Column("events", sa.BigInteger, nullable=False),
        sa.Column("outdated_exposures", sa.BigInteger, nullable=False),
        sa.Column("last_at", sa.DateTime, nullable=False),
    )
