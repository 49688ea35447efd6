"""Freezing a sample, with the manifest that lets anyone redo it."""

import json
import secrets
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Annotated

import structlog
from pydantic import Field

from assign.audit import Sample, Sampled
from assign.audit.events.attribution import Cell
from assign.audit.events.event import content_digest, read_event, time_text
from assign.audit.events.legacy import is_in_phase
from assign.audit.events.manifest import (
    FORMAT,
    DrawnGroup,
    Manifest,
    RefusedEvent,
    day_numbers,
)
from assign.audit.events.redaction import PSEUDONYM
from assign.audit.events.sampler_scope import EventReservoir, kept_contents, ranked_within
from assign.audit.reservoirs.base import Json
from assign.engine.times import format_time
from assign.engine.units import USER_ID
from assign.errors import Invalid, NotFound
from assign.services.config import catalog
from assign.services.config.records import Experiment
from assign.services.data.erased_samples import erase_from_draw
from assign.services.fields import Key, Model, Time, is_id
from assign.services.ingest import attribution, reservoir_updates
from assign.services.samples.answers import Samples
from assign.services.samples.listed_links import listed_links
from assign.services.samples.live_samples import DayRange, Stored, read_stored
from assign.store.config import records
from assign.store.data import erasures
from assign.store.database import Connection, Database
from assign.store.ingest import batches, links
from assign.store.ingest.events import StoredEvent
from assign.store.samples import draws

log = structlog.get_logger()


class NewDraw(DayRange):
    sampler: Key
    size: Annotated[int, Field(strict=True, ge=1)] | None = None
    """For each group; the sampler's own size, by default and at most."""


class DrawSummary(Model):
    id: str
    experiment: str
    sampler: str
    frozen_at: Time
    actor: str
    events: int


def create_draw(
    database: Database,
    actor: str,
    key: str,
    new: NewDraw,
    save_along: Callable[[Connection, str], None] | None = None,
) -> Manifest:
    """`save_along` gets the draw's id, and writes in the same transaction."""
    with database.long_read() as connection:
        store_id = records.state(connection).store_id
        now = datetime.now(UTC)
        refusals = batches.refusals_for(connection, key)
        stored = read_stored(connection, key, new.sampler, new, new.size)
        timeline, newest = stored.audited.timeline, stored.newest_event
        refused = [StoredEvent(n, read_event(raw), False) for n, (_, raw) in enumerate(refusals)]
        in_time = [each for each in refused if each.event.time <= newest]
        placed = attribution.place(
            connection, {key: timeline}, timeline.unit, in_time, stored.cursors
        )
        links_from = listed = None
        if timeline.unit != USER_ID:
            links_from = time_text(links.units(connection).get(timeline.unit, 0))
            listed = listed_links(connection, stored, day_numbers(new.first, new.last))
        erased = batches.erased_refusals_for(connection, key)
        erased |= erasures.dropped_events_of(connection) | _erased_users(stored)
    if kept_from := stored.pruned_before:
        if new.last and new.last < kept_from:
            problem = f"retention has deleted the samples of the days before {kept_from}"
            raise Invalid(problem, field="to", code="pruned")
        new = new.model_copy(update={"first": kept_from})
    merged = stored.reservoirs()
    samples = stored.samples(merged)
    manifest = Manifest(
        format=FORMAT,
        id=secrets.token_hex(8),
        store_id=store_id,
        experiment=key,
        sampler=stored.scope,
        seed=stored.seed,
        size=stored.size,
        first=new.first,
        last=new.last,
        phase=new.phase,
        phases=stored.phases,
        frozen_at=format_time(now),
        newest_event=_time_or_none(newest),
        exposures_cursor=stored.cursors.exposures,
        legacy_until=_time_or_none(timeline.legacy_until),
        links=listed,
        links_from=links_from,
        config=stored.audited.periods,
        groups={group: DrawnGroup.of(sample) for group, sample in samples.groups.items()},
        refused=_refused(stored, merged, placed.cells, [code for code, _ in refusals], new),
        erased_users=sorted(erased),
    ).sealed()
    rows = [
        _row(manifest.id, group, position, event)
        for group, sample in samples.groups.items()
        for position, event in enumerate(sample.events)
    ]
    summary = DrawSummary(
        id=manifest.id,
        experiment=key,
        sampler=new.sampler,
        frozen_at=now,
        actor=actor,
        events=len(rows),
    )
    with database.write() as connection:
        # An erasure is either recorded by now, or will find this draw.
        records.hold_config(connection)
        draws.add(connection, dict(summary) | {"manifest": manifest.model_dump_json()}, rows)
        for user_id in erasures.among(connection, _named_users(manifest, samples)):
            manifest = erase_from_draw(connection, manifest.id, user_id) or manifest
        if save_along:
            save_along(connection, manifest.id)
    what = {"draw": manifest.id, "experiment": key, "sampler": new.sampler, "actor": actor}
    log.info("draw_frozen", **what, seed=manifest.seed, checksum=manifest.checksum)
    return manifest


def list_draws(database: Database, key: str | None = None) -> list[DrawSummary]:
    """Newest first; of every experiment, unless one is named."""
    with database.read() as connection:
        if key is not None:
            catalog.get(connection, Experiment, key)
        return [DrawSummary(**row) for row in draws.summaries(connection, key)]


def get_manifest(database: Database, draw_id: str) -> Manifest:
    with database.read() as connection:
        return _manifest(connection, draw_id)


def draw_samples(database: Database, draw_id: str) -> Samples:
    """`Sample.first(m)` of a group is the fair sample that a review of its first m has seen."""
    with database.read() as connection:
        manifest = _manifest(connection, draw_id)
        rows = draws.events(connection, draw_id)
    kind = manifest.sampler.kind
    groups: dict[str, Sample[Json]] = {
        key: Sample(
            kind,
            [],
            group.threshold,
            group.received,
            group.capped_users,
            group.erased,
            group.total,
            group.valued,
            group.zeros,
            bool(group.has_repeats),
        )
        for key, group in manifest.groups.items()
    }
    for row in rows:
        unit = row.user_id if kind == "users" else row.event_id
        chances = row.rank, row.log_weight, row.unit_probability, row.history_probability
        event = Sampled(row.event_id, json.loads(row.event), unit, *chances)
        groups[row.group_key].events.append(event)
    about = manifest.experiment, manifest.sampler, manifest.seed
    return Samples(*about, groups, phase=manifest.phase, phases=manifest.phases)


def _manifest(connection: Connection, draw_id: str) -> Manifest:
    text = draws.manifest(connection, draw_id) if is_id(draw_id) else None
    if text is None:
        raise NotFound(f"no draw {draw_id[:200]!r}", code="unknown_draw")
    return Manifest.model_validate_json(text)


def _erased_users(stored: Stored) -> set[str]:
    """Those who hold a place, and those whose events an override or condition once steered."""
    placed = {user for group in stored.groups.values() for user in group.erased_users}
    return placed.union(PSEUDONYM.findall(json.dumps(stored.audited.periods)))


def _time_or_none(seconds: float) -> str | None:
    return time_text(seconds) if seconds >= 0 else None


def _named_users(manifest: Manifest, samples: Samples) -> Iterator[str]:
    yield from (event.item["user_id"] for each in samples.groups.values() for event in each.events)
    yield from (event.user_id for event in manifest.refused)
    for user_id, history in (manifest.links or {}).items():
        yield from (user_id, *(link.unit_id for link in history))
    for period in manifest.config:
        yield from (override["user_id"] for override in period["definition"]["overrides"])


def _row(draw_id: str, group: str, position: int, event: Sampled[Json]) -> dict[str, object]:
    return {
        "draw_id": draw_id,
        "group_key": group,
        "position": position,
        "event_id": event.id,
        "user_id": event.item["user_id"],
        "rank": event.rank,
        "log_weight": event.log_weight,
        "unit_probability": event.unit_probability,
        "history_probability": event.history_probability,
        "event": json.dumps(event.item, separators=(",", ":")),
    }


def _refused(
    stored: Stored,
    merged: dict[str, EventReservoir],
    cells: dict[Cell, list[StoredEvent]],
    codes: list[str],
    days: DayRange,
) -> list[RefusedEvent]:
    """Those that a raw log holds and replay would otherwise put into the sample."""
    if not cells:
        return []
    # One that was accepted on a second try is in the sample by right.
    kept = {content_digest(content) for each in merged.values() for content in kept_contents(each)}
    formula, in_range = stored.scope.formula(stored.seed), day_numbers(days.first, days.last)
    found = {}
    for (_, phase, group, day), cell in cells.items():
        if day in in_range and is_in_phase(stored.audited.timeline, days.phase, phase, day):
            threshold = merged[group].threshold if group in merged else None
            covered = reservoir_updates.covered_by(stored.scope, cell)
            for index, _ in ranked_within(formula, [each.event for each in covered], threshold):
                event, code = covered[index].event, codes[covered[index].number]
                if (digest := content_digest(event.content())) not in kept:
                    found[digest] = RefusedEvent(
                        id=event.id, user_id=event.user_id, digest=digest, code=code
                    )
    return sorted(found.values(), key=lambda refused: refused.id)
