"""Each phase's last exposure, and when a stopped experiment was last asked for."""

import sqlalchemy as sa
from alembic import op

revision = "0018"
down_revision = "0017"


def upgrade() -> None:
    op.add_column("phase_health", sa.Column("last_exposure", sa.BigInteger))
    op.execute("""
        UPDATE phase_health SET last_exposure = latest.time
        FROM (
            SELECT experiment, phase, max(time) AS time FROM first_exposures
            GROUP BY experiment, phase
        ) AS latest
        WHERE latest.experiment = phase_health.experiment AND latest.phase = phase_health.phase
    """)
    op.create_table(
        "last_asks",
        sa.Column("experiment", sa.Text, primary_key=True),
        sa.Column("time", sa.DateTime, nullable=False),
    )
