"""Removes an erased id's exposures, kept events and refusals, and takes it out of draws."""

from typing import Any

import structlog
from pydantic import computed_field

from assign.engine.units import USER_ID
from assign.services.data import erased_units
from assign.services.data.erased_samples import draws_that_may_name, erase_from_draw
from assign.services.fields import Model
from assign.store import receipts
from assign.store.data import user_data
from assign.store.database import Connection, Database
from assign.store.ingest import writer_lock
from assign.store.results import kept_events

log = structlog.get_logger()


class Removed(Model):
    exposures: int
    """With those of which retention had left only a hash."""
    sampled_events: int
    """Each counts once, however many samples and draws had it. Held ones count too."""
    metric_events: int
    """Those that were kept for metrics. They may be among the sampled ones too."""
    refused_events: int
    draws: list[str]
    """Their manifests and checksums have changed."""
    draw_names: dict[str, str]
    """By id."""
    experiments: list[str]
    """Those whose overrides, targeting, name or hypothesis named the user, now or in the past."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def found(self) -> bool:
        """False if the id matched nothing. Nothing is stored for it from now on, even so."""
        return any(getattr(self, field) for field in Removed.model_fields)


def erase_records(
    database: Database,
    unit: str,
    user_id: str,
    erasure: dict[str, Any],
    experiments: list[str],
    sampled: dict[str, set[str]],
) -> Removed:
    """`sampled` is what `erase_events` gave."""
    if unit != USER_ID:
        return _erase_unit_records(database, unit, user_id, erasure["pseudonym"], experiments)
    with database.write(removes=True) as connection:
        writer_lock.take(connection)
        own = erased_units.names_counting(connection, USER_ID, user_id)
        exposures = user_data.remove_exposures(connection, user_id, own)
        exposures += user_data.remove_fingerprint(connection, erasure["pseudonym"])
        for_metrics = kept_events.remove_user(connection, user_id)
    with database.write() as connection:
        refused = user_data.blank_refusals(connection, user_id, erasure["pseudonym"])
    drawn, changed_draws = _erase_from_draws(database, user_id, erasure["id"])
    with database.write() as connection:
        receipts.remove_answers(connection)  # They are encrypted, and may list overrides.
        user_data.redact_other_prose(connection, user_id)
        names = {draw["id"]: _draw_name(connection, draw) for draw in changed_draws}
    return Removed(
        exposures=exposures,
        sampled_events=len(sampled[user_id] | drawn),
        metric_events=for_metrics,
        refused_events=refused,
        draws=list(names),
        draw_names=names,
        experiments=experiments,
    )


def _erase_unit_records(
    database: Database, unit: str, id: str, name: str, experiments: list[str]
) -> Removed:
    changed_draws = erased_units.erase_from_manifests(database, unit, id)
    with database.write(removes=True) as connection:
        exposures = erased_units.remove_unit(connection, unit, id)
        exposures += user_data.remove_fingerprint(connection, name)
        receipts.remove_answers(connection)
        user_data.redact_other_prose(connection, id)
        names = {draw["id"]: _draw_name(connection, draw) for draw in changed_draws}
    return Removed(
        exposures=exposures,
        sampled_events=0,
        metric_events=0,
        refused_events=0,
        draws=list(names),
        draw_names=names,
        experiments=experiments,
    )


def _erase_from_draws(
    database: Database, user_id: str, erasure_id: str
) -> tuple[set[str], list[dict[str, Any]]]:
    """Gives the events' ids, and the summaries of the draws that changed."""
    erased: set[str] = set()
    changed = []
    for summary in draws_that_may_name(database, user_id):
        draw_id = summary["id"]
        with database.write() as connection:
            erased.update(user_data.drawn_event_ids(connection, draw_id, user_id))
            manifest = erase_from_draw(connection, draw_id, user_id)
        if manifest:
            changed.append(summary)
            log.info("draw_resealed", draw=draw_id, erasure=erasure_id, checksum=manifest.checksum)
    return erased, changed


def _draw_name(connection: Connection, summary: dict[str, Any]) -> str:
    title = user_data.draw_title(connection, summary["id"]) or f"The {summary['sampler']} draw"
    return f"{title} ({summary['experiment']}, frozen {summary['frozen_at']:%Y-%m-%d %H:%M} UTC)"
