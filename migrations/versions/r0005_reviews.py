"""Reviews of draws: their settings, queues, claims and verdicts."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    def draw_id() -> sa.Column[str]:
        return sa.Column("draw_id", sa.Text, sa.ForeignKey("reviews.draw_id"), nullable=False)

    def item_id() -> sa.Column[str]:
        item = sa.ForeignKey("review_items.id", ondelete="CASCADE")
        return sa.Column("item_id", sa.Text, item, nullable=False)

    op.create_table(
        "reviews",
        sa.Column("draw_id", sa.Text, sa.ForeignKey("draws.id"), primary_key=True),
        sa.Column("revision", sa.Integer, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("groups", sa.JSON, nullable=False),
        sa.Column("items", sa.Integer, nullable=False),
        sa.Column("title", sa.Text, nullable=False),
        sa.Column("instructions", sa.Text, nullable=False),
        sa.Column("verdicts", sa.JSON, nullable=False),
        sa.Column("reviewers_per_item", sa.Integer, nullable=False),
        sa.Column("blind", sa.Boolean, nullable=False),
        sa.Column("show_ids", sa.Boolean, nullable=False),
        sa.Column("started_at", sa.DateTime),
        sa.Column("closed_at", sa.DateTime),
        sa.Column("closed_by", sa.Text),
    )
    op.create_table(
        "review_items",
        sa.Column("id", sa.Text, primary_key=True),
        draw_id(),
        sa.Column("turn", sa.Integer, nullable=False),
        sa.Column("group_key", sa.Text, nullable=False),
        sa.Column("position", sa.Integer, nullable=False),
        sa.Column("events", sa.Integer, nullable=False),
        sa.ForeignKeyConstraint(
            ["draw_id", "group_key", "position"],
            ["draw_events.draw_id", "draw_events.group_key", "draw_events.position"],
            name="fk_review_items_draw_id_group_key_position",
            ondelete="CASCADE",
        ),
        sa.UniqueConstraint("draw_id", "turn", name="uq_review_items_draw_id_turn"),
        sa.Index("ix_review_items_draw_id_group_key_position", "draw_id", "group_key", "position"),
    )
    op.create_table(
        "review_claims",
        item_id(),
        sa.Column("reviewer", sa.Text, nullable=False),
        draw_id(),
        sa.Column("expires_at", sa.DateTime, nullable=False),
        sa.PrimaryKeyConstraint("item_id", "reviewer"),
        sa.Index("ix_review_claims_draw_id", "draw_id"),
    )
    op.create_table(
        "review_verdicts",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        item_id(),
        sa.Column("reviewer", sa.Text, nullable=False),
        draw_id(),
        sa.Column("verdict", sa.Text),
        sa.Column("note", sa.Text, nullable=False),
        sa.Column("time", sa.DateTime, nullable=False),
        sa.UniqueConstraint("item_id", "reviewer", name="uq_review_verdicts_item_id_reviewer"),
        sa.Index("ix_review_verdicts_draw_id_reviewer", "draw_id", "reviewer"),
    )
