"""Takes in a batch of events: one transaction files, counts and samples it."""

import hashlib
import math
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter

from mmh3 import hash128

from assign.audit import Sampler, tie_break
from assign.audit.events.attribution import Cell
from assign.audit.events.event import MAX_SECONDS_AHEAD, Event, read_event
from assign.audit.events.sampler_scope import ranked_within
from assign.errors import AssignError, Unavailable
from assign.server.worker import Worker
from assign.services.access.tokens import Token
from assign.services.config.snapshots import LoadedConfig
from assign.services.data.erased_samples import screened, screened_refusals
from assign.services.health.counting import Findings, Mismatch, Refusals, find_refusals
from assign.services.ingest.batches import (
    Receipt,
    batch_items,
    defer_unreadable,
    expired,
    read_each,
    read_valid_events,
    refusals,
)
from assign.services.ingest.timelines import Audited
from assign.store.database import Connection
from assign.store.ingest import batches, streams
from assign.store.samples import reservoirs

_ATTEMPTS = 10
_route = attrgetter("experiment", "group", "name")
_identity = attrgetter("id", "time", "experiment", "group")

# While reservoirs fill, a batch makes a row for each event, experiment and sampler.
ROWS_PER_WRITE = 20_000

Cells = Mapping[str, Mapping[Cell, list[Event]]]


@dataclass(frozen=True)
class _Filed:
    """Accepted events, sorted out under one config before any lock is taken."""

    events: list[Event]
    addressed: dict[str | None, list[Event]]
    cells: dict[str, dict[Cell, list[Event]]]
    findings: Findings


def ingest_body(worker: Worker, sender: Token, body: bytes) -> Receipt:
    if usual := read_valid_events(body):
        return _ingest(worker, sender, usual, dict(enumerate(usual)), {})
    return ingest_events(worker, sender, batch_items(body, "events"))


def ingest_events(worker: Worker, sender: Token, items: Sequence[object]) -> Receipt:
    return _ingest(worker, sender, items, *read_each(items, read_event))


def _ingest(
    worker: Worker,
    sender: Token,
    items: Sequence[object],
    events: dict[int, Event],
    malformed: dict[int, AssignError],
) -> Receipt:
    """Returns once the batch is committed."""
    digest = _batch_digest(events.values())
    keys = {event.experiment for event in events.values()}
    for _ in range(_ATTEMPTS):
        config = worker.config.current
        named = [key for key in keys if key is not None]
        audited = worker.timelines.get(config, config.experiments if None in keys else named)
        refused = refusals(events, audited, time.time() + MAX_SECONDS_AHEAD)
        errors = refused | expired(events, config.first_sample_day)
        filed = _file([events[index] for index in events if index not in errors], audited)
        bad = {index: events.get(index, items[index]) for index in malformed | errors}
        for_health = find_refusals("event", bad, malformed | errors, config.experiments)
        with worker.database.write() as connection:
            if is_current := streams.hold_config(connection) == config.identity:
                _save(
                    connection, config, audited, filed, digest, sender, events, refused, for_health
                )
        if is_current:
            defer_unreadable(events.values(), config.unreadable)
            return Receipt.of(len(events) + len(malformed), malformed | errors)
        worker.config.refresh()
    raise Unavailable("the config keeps changing")


def _save(
    connection: Connection,
    config: LoadedConfig,
    audited: Mapping[str, Audited],
    filed: _Filed,
    digest: int,
    sender: Token,
    events: Mapping[int, Event],
    refused: Mapping[int, AssignError],
    for_health: Refusals,
) -> None:
    number = batches.add(connection, digest)
    if number is None:
        counted = _file(_no_longer_refused(connection, digest, filed.events), audited)
    else:
        counted = filed
    streams.advance(connection, _progress(config, audited, filed, counted))
    # A repeat is still offered, as its content may differ.
    sample(connection, audited, filed.cells, counted.cells)
    counted.findings.refusals = for_health
    counted.findings.save(connection, sender)
    if number is not None:
        rows = [_refusal(digest, events[index], error) for index, error in refused.items()]
        batches.add_refusals(connection, screened_refusals(connection, rows))
        batches.forget_old(connection, number)


def _batch_digest(events: Collection[Event]) -> int:
    """The same for the same set of events, however they are ordered or spelt."""
    ids = sum(map(hash128, {event.id for event in events}))
    # The same ids may rightly come again for another experiment, group, name or day.
    routes = sorted(map(repr, set(map(_route, events))))
    times = [event.time for event in events]
    text = f"{ids} {routes} {min(times, default=0)} {max(times, default=0)}"
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), signed=True)


def _no_longer_refused(connection: Connection, digest: int, accepted: list[Event]) -> list[Event]:
    """All that is new in a batch that has come before."""
    earlier = batches.lock_refusals(connection, digest)
    if not earlier:
        return []
    by_identity = {_identity(event): event for event in accepted}
    found = {id: by_identity.get(_identity(read_event(raw))) for id, raw in earlier.items()}
    batches.remove_refusals(connection, [id for id, event in found.items() if event])
    return [event for event in found.values() if event]


def _file(events: list[Event], audited: Mapping[str, Audited]) -> _Filed:
    addressed: dict[str | None, list[Event]] = defaultdict(list)
    for event in events:
        addressed[event.experiment].append(event)
    unaddressed = addressed.get(None, [])
    oldest = min([event.time for event in unaddressed], default=math.inf)
    cells, findings = {}, Findings()
    for key, experiment in audited.items():
        timeline, own = experiment.timeline, addressed.get(key, [])
        cells[key] = timeline.file(own + unaddressed if timeline.runs_after(oldest) else own)
        mismatched = {}
        for event in own:
            if event.group is not None:
                check = timeline.check(event.user_id, event.group, event.time, event.config_version)
                if check.is_mismatch:
                    mismatched[event.id, event.group] = check.phase, Mismatch(event, check.expected)
        for phase, mismatch in mismatched.values():
            findings.mismatches[key, phase].append(mismatch)
    return _Filed(events, addressed, cells, findings)


def _progress(
    config: LoadedConfig, audited: Mapping[str, Audited], filed: _Filed, counted: _Filed
) -> list[dict[str, object]]:
    rows: list[dict[str, object]] = []

    def add(key: str, version: int, parts: list[list[Event]], unfiled: int) -> None:
        if times := [max([event.time for event in part]) for part in parts if part]:
            row = {"config_version": version, "newest": max(times), "unfiled": unfiled}
            rows.append({"experiment": key, **row})

    add(streams.UNADDRESSED, config.identity[1], [filed.addressed.get(None, [])], 0)
    for key, cells in filed.cells.items():
        placed = sum(
            [event.experiment for event in cell].count(key) for cell in counted.cells[key].values()
        )
        unfiled = len(counted.addressed.get(key, ())) - placed
        parts = [filed.addressed.get(key, []), *cells.values()]
        add(key, audited[key].config_version, parts, unfiled)
    return rows


def _refusal(digest: int, event: Event, error: AssignError) -> dict[str, object]:
    return {
        "batch": digest,
        "experiment": event.experiment,
        "user_id": event.user_id,
        "code": error.code,
        "event": tie_break(event.content()),
    }


def sample(
    connection: Connection, audited: Mapping[str, Audited], offered: Cells, counted: Cells
) -> None:
    """`counted` is the part of `offered` that has not come before."""
    covered: dict[reservoirs.Key, tuple[Sampler, list[Event]]] = {}
    received = {}
    for experiment, cells in offered.items():
        for (group, day), events in cells.items():
            new = counted[experiment].get((group, day), [])
            for name, (scope, sampler) in audited[experiment].samplers.items():
                if chosen := scope.covered(events):
                    key = reservoirs.Key(experiment, name, day, group)
                    covered[key] = sampler, chosen
                    received[key] = len({event.id for event in scope.covered(new)})
    rows, sizes, histories = [], {}, []
    texts: dict[int, str] = {}  # While reservoirs fill, each sampler stores the same events.
    for key, (reservoir, threshold) in reservoirs.count(connection, received).items():
        sampler, events = covered[key]
        if contenders := list(_rows(reservoir, sampler, events, threshold, texts)):
            rows += contenders
            sizes[reservoir] = sampler.size
            if sampler.kind == "users":
                users = {str(row["unit"]) for row in contenders}
                histories.append((reservoir, users, sampler.history_cap))
        if len(rows) >= ROWS_PER_WRITE:
            reservoirs.offer(connection, screened(connection, rows), sizes)
            rows, sizes = [], {}
    reservoirs.offer(connection, screened(connection, rows), sizes)
    for history in histories:
        reservoirs.cap_histories(connection, *history)


def _rows(
    reservoir: int,
    sampler: Sampler,
    events: list[Event],
    threshold: float | None,
    texts: dict[int, str],
) -> Iterator[dict[str, object]]:
    by_user = sampler.kind == "users"
    units: set[str] = set()
    worst = float("-inf")
    for event, rank in ranked_within(sampler, events, threshold):
        unit = event.user_id if by_user else event.id
        if len(units) > sampler.size and rank > worst:
            continue  # This batch alone has k+1 better ones.
        units.add(unit)
        worst = max(worst, rank)
        if id(event) not in texts:
            texts[id(event)] = tie_break(event.content())
        yield {
            "reservoir_id": reservoir,
            "unit": unit,
            "event_id": event.id,
            "rank": rank,
            "history_rank": sampler.history_rank(event.id) if by_user else None,
            "user_id": event.user_id,
            "event": texts[id(event)],
        }
