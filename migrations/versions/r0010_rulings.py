"""Rulings, the fields that a review hides, withdrawals, and who looked at a blind draw."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    for column in (
        # The defaults are what 0.1.0 hides.
        sa.Column("hidden_fields", sa.JSON, server_default="[]"),
        sa.Column("hide_group_names", sa.Boolean, server_default=sa.true()),
        sa.Column("known_items", sa.Integer),
        sa.Column("ties", sa.Text),
        sa.Column("withdrawn", sa.Boolean, nullable=False, server_default=sa.false()),
        sa.Column("withdrawal_reason", sa.Text, nullable=False, server_default=""),
    ):
        op.add_column("reviews", column)
    op.create_index("ix_draw_events_user_id", "draw_events", ["user_id"])
    item = sa.ForeignKey("review_items.id", ondelete="CASCADE")
    op.create_table(
        "review_rulings",
        sa.Column("item_id", sa.Text, item, primary_key=True),
        sa.Column("draw_id", sa.Text, sa.ForeignKey("reviews.draw_id"), nullable=False),
        sa.Column("verdict", sa.Text),
        sa.Column("note", sa.Text, nullable=False),
        sa.Column("ruled_by", sa.Text, nullable=False),
        sa.Column("time", sa.DateTime, nullable=False),
        sa.Index("ix_review_rulings_draw_id", "draw_id"),
    )
    op.create_table(
        "draw_looks",
        sa.Column("draw_id", sa.Text, sa.ForeignKey("draws.id"), primary_key=True),
        sa.Column("actor", sa.Text, primary_key=True),
        sa.Column("opened", sa.Text, primary_key=True),
        sa.Column("time", sa.DateTime, nullable=False),
    )
