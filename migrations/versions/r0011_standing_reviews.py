"""Standing reviews, and what keeps a long queue as quick as a short one."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.create_table(
        "standing_reviews",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("revision", sa.Integer, nullable=False),
        sa.Column("experiment", sa.Text, nullable=False),
        sa.Column("sampler", sa.Text, nullable=False),
        sa.Column("size", sa.Integer, nullable=False),
        sa.Column("next_draw_on", sa.Date, nullable=False),
        sa.Column("title", sa.Text, nullable=False),
        sa.Column("instructions", sa.Text, nullable=False),
        sa.Column("settings", sa.JSON, nullable=False),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.Column("created_by", sa.Text, nullable=False),
        sa.Column("ended_at", sa.DateTime),
        sa.Column("ended_by", sa.Text),
    )
    op.create_table(
        "standing_weeks",
        sa.Column("standing_id", sa.Text, sa.ForeignKey("standing_reviews.id"), primary_key=True),
        sa.Column("first_day", sa.Date, primary_key=True),
        sa.Column("draw_id", sa.Text, sa.ForeignKey("draws.id")),
        sa.Column("problem", sa.Text),
    )
    op.create_table(
        "review_bookmarks",
        sa.Column("draw_id", sa.Text, sa.ForeignKey("reviews.draw_id"), primary_key=True),
        sa.Column("reviewer", sa.Text, primary_key=True),
        sa.Column("places", sa.Integer, primary_key=True),
        sa.Column("turn", sa.Integer, nullable=False),
    )
    op.drop_index("ix_review_verdicts_draw_id_reviewer", "review_verdicts")
    op.create_index(
        "ix_review_verdicts_draw_id_reviewer_id", "review_verdicts", ["draw_id", "reviewer", "id"]
    )
