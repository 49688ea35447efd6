"""Reservoirs, draws, exposures and the counters of health."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    _create_samples()
    _create_draws()
    _create_health()


def _key(name: str, kind: Any = sa.Text) -> sa.Column[Any]:
    return sa.Column(name, kind, primary_key=True)


def _required(name: str, kind: Any = sa.Text, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False, **options)


def _row_id() -> sa.Column[Any]:
    return _key("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"))


def _create_samples() -> None:
    op.create_table(
        "streams",
        _key("experiment"),
        _key("config_version", sa.BigInteger),
        _required("newest", sa.Double),
        _required("unfiled", sa.BigInteger),
    )
    op.create_table(
        "event_batches",
        _row_id(),
        _required("digest", sa.BigInteger),
        sa.UniqueConstraint("digest", name="uq_event_batches_digest"),
    )
    op.create_table(
        "refused_events",
        _row_id(),
        _required("batch", sa.BigInteger, index=True),
        sa.Column("experiment", sa.Text, index=True),
        _required("user_id"),
        _required("code"),
        _required("event"),
    )
    key = ("experiment", "sampler", "day", "group_key")
    op.create_table(
        "reservoirs",
        _row_id(),
        _required("experiment"),
        _required("sampler"),
        _required("day", sa.Integer),
        _required("group_key"),
        _required("received", sa.BigInteger),
        sa.Column("threshold", sa.Double),
        sa.UniqueConstraint(*key, name="uq_reservoirs_experiment_sampler_day_group_key"),
    )
    op.create_table(
        "reservoir_events",
        _key("unit"),
        _key("reservoir_id", sa.BigInteger),
        _key("event_id"),
        _required("rank", sa.Double),
        sa.Column("history_rank", sa.Double),
        _required("user_id"),
        _required("event", sa.Text().with_variant(sa.Text(collation="C"), "postgresql")),
        sa.Index("ix_reservoir_events_reservoir_id_rank", "reservoir_id", "rank"),
    )


def _create_draws() -> None:
    op.create_table(
        "draws",
        _key("id"),
        _required("experiment", index=True),
        _required("sampler"),
        _required("frozen_at", sa.DateTime),
        _required("actor"),
        _required("events", sa.Integer),
        _required("manifest"),
    )
    op.create_table(
        "draw_events",
        _key("draw_id"),
        _key("group_key"),
        _key("position", sa.Integer),
        _required("event_id"),
        _required("user_id"),
        _required("rank", sa.Double),
        _required("log_weight", sa.Double),
        _required("unit_probability", sa.Double),
        _required("history_probability", sa.Double),
        _required("event"),
        sa.ForeignKeyConstraint(["draw_id"], ["draws.id"], name="fk_draw_events_draw_id"),
    )


def _create_health() -> None:
    def per_phase(name: str, *columns: sa.Column[Any], **options: Any) -> None:
        op.create_table(name, _key("experiment"), _key("phase", sa.Integer), *columns, **options)

    per_phase(
        "exposures",
        _key("user_id"),
        _key("group_key"),
        _required("time", sa.BigInteger),
        sa.Column("config_version", sa.BigInteger),
        sqlite_with_rowid=False,
    )
    per_phase(
        "phase_health",
        _required("users", sa.JSON),
        _required("users_in_several_groups", sa.BigInteger),
        _required("mismatches", sa.BigInteger),
    )
    per_phase(
        "exposure_days",
        _key("day", sa.Integer),
        _key("group_key"),
        _required("users", sa.BigInteger),
    )
    per_phase("mismatched_users", _key("user_id"), _key("group_key"), sqlite_with_rowid=False)
    per_phase(
        "mismatch_senders",
        _key("token_id"),
        _required("token_name"),
        _required("mismatches", sa.BigInteger),
        _required("last_at", sa.DateTime),
    )
    op.create_table(
        "mismatch_examples",
        _row_id(),
        _required("experiment"),
        _required("phase", sa.Integer),
        _required("token_id"),
        _required("token_name"),
        _required("user_id"),
        _required("served"),
        sa.Column("expected", sa.Text),
        _required("time", sa.DateTime),
        sa.Column("config_version", sa.BigInteger),
        sa.Column("event_id", sa.Text),
        sa.Index("ix_mismatch_examples_experiment_phase", "experiment", "phase"),
    )
