"""Who an account is at the sign-in provider, and sessions and links that involve no password."""

import sqlalchemy as sa
from alembic import op

revision = "0017"
down_revision = "0016"


def upgrade() -> None:
    for table, name in (("sessions", "by_password"), ("account_links", "sets_password")):
        op.add_column(table, sa.Column(name, sa.Boolean, nullable=False, server_default=sa.true()))
    op.create_table(
        "identities",
        sa.Column("account_id", sa.Text, sa.ForeignKey("accounts.id"), primary_key=True),
        sa.Column("issuer", sa.Text, nullable=False),
        sa.Column("subject", sa.Text, nullable=False),
        sa.Column("has_group", sa.Boolean, nullable=False),
        sa.Column("confirmed_at", sa.DateTime, nullable=False),
        sa.UniqueConstraint("issuer", "subject", name="uq_identities_issuer_subject"),
    )
