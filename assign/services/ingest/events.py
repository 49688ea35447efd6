"""Takes in a batch of events: reads it, refuses what is wrong, and stores and files the rest.

A large batch takes several short transactions. If it is cut short, sending it again finishes it.
"""

import hashlib
import math
import time
from collections.abc import Collection, Sequence
from operator import attrgetter

from mmh3 import hash128

from assign.audit import tie_break
from assign.audit.events.event import DAY_SECONDS, MAX_SECONDS_AHEAD, Event, read_event
from assign.engine.units import unit_of
from assign.errors import AssignError
from assign.server.worker import Worker
from assign.services.access.tokens import Token
from assign.services.data.erased_samples import screened_refusals, without_erased
from assign.services.health.findings import Findings, Mismatch, find_refusals
from assign.services.ingest.batches import (
    Receipt,
    batch_items,
    defer_unreadable,
    expired,
    read_each,
    read_valid_events,
    refusals,
)
from assign.services.ingest.filing import Filer
from assign.services.results.metric_events import keep_events, without_rivals
from assign.store.database import Connection
from assign.store.ingest import batches, events
from assign.store.ingest.events import StoredEvent

_route = attrgetter("experiment", "group", "name")
_as_refused = attrgetter("id", "time", "experiment", "group")


def ingest_body(worker: Worker, sender: Token, body: bytes) -> Receipt:
    if valid := read_valid_events(body):
        return _ingest(worker, sender, valid, dict(enumerate(valid)), {})
    return ingest_events(worker, sender, batch_items(body, "events"))


def ingest_events(
    worker: Worker, sender: Token, items: Sequence[object], new: list[Event] | None = None
) -> Receipt:
    """Adds those that are no repeats to `new`."""
    return _ingest(worker, sender, items, *read_each(items, read_event), new)


def _ingest(
    worker: Worker,
    sender: Token,
    items: Sequence[object],
    read: dict[int, Event],
    malformed: dict[int, AssignError],
    new: list[Event] | None = None,
) -> Receipt:
    """Returns once the whole batch is committed."""
    named, latest = {event.experiment for event in read.values()}, time.time() + MAX_SECONDS_AHEAD
    keys, config = [key for key in named if key is not None], worker.config.current
    if refused := refusals(read, worker.timelines.get(config, keys), latest):
        worker.config.refresh()  # The sender may have learnt of a change from another worker.
        config = worker.config.current
        refused = refusals(read, worker.timelines.get(config, keys), latest)
    errors = malformed | refused | expired(read, config)
    accepted = [event for index, event in read.items() if index not in errors]
    bad = {index: read.get(index, items[index]) for index in errors}
    digest, done, is_finished = _batch_digest(read.values()), 0, False
    while not is_finished:
        with worker.filing.transaction(None if None in named else keys) as filer:
            findings, earlier = Findings(), _Earlier(filer.connection, digest)
            while done < len(accepted) and not filer.is_full:
                stored = _take(filer, accepted[done : done + filer.step], earlier, findings)
                if new is not None:
                    new += [each.event for each in stored if each.is_counted]
                done += filer.step
            if is_finished := done >= len(accepted):
                earlier.remember(accepted, [(read[i], error) for i, error in refused.items()])
                findings.refusals = find_refusals("event", bad, errors, config.experiments)
            findings.save(filer.connection, sender)
    defer_unreadable(read.values(), config.unreadable)
    return Receipt.of(len(read) + len(malformed), errors)


def _take(
    filer: Filer, accepted: list[Event], earlier: "_Earlier", findings: Findings
) -> list[StoredEvent]:
    accepted = without_erased(filer.connection, accepted)
    config, start = filer.config, filer.config.first_sample_day * DAY_SECONDS
    stored = _store(filer, [event for event in accepted if event.time >= start], earlier)
    filer.take(stored)
    if config.metrics and sum(each.is_counted for each in stored) < len(accepted):
        accepted = without_rivals(filer.connection, accepted)
    keep_events(filer.connection, accepted, config.metric_events, config.first_exposure_day)
    for each in stored:
        if each.is_counted and each.event.group is not None:
            _check_group(filer, each.event, each.event.group, findings)
    return stored


def _store(filer: Filer, accepted: list[Event], earlier: "_Earlier") -> list[StoredEvent]:
    """Leaves out what is held already. An id with other content is stored, and not counted."""
    identities = list(map(events.identity_of, accepted))
    numbers, now = events.numbers(filer.connection), math.ceil(filer.now)
    held = events.held_bodies(filer.connection, identities)
    stored, rows, new_identities, number = [], [], [], numbers.last
    for event, identity in zip(accepted, identities, strict=True):
        body, bodies = events.body_of(event), held.setdefault(identity, set())
        if body not in bodies:
            number, second = number + 1, int(event.time)
            is_counted = not bodies and not (earlier.has_come and earlier.has_counted(event))
            bodies.add(body)
            stored.append(StoredEvent(number, event, is_counted))
            day, held_from = second // DAY_SECONDS, now if second < now else second + 1
            rows.append((number, day, held_from, is_counted, event.user_id, body))
            new_identities.append(identity)
    events.add(filer.connection, rows, new_identities)
    return stored


def _check_group(filer: Filer, event: Event, group: str, findings: Findings) -> None:
    if audited := filer.audited.get(event.experiment or ""):
        timeline = audited.timeline
        if unit_id := unit_of(timeline.unit, event.user_id, event.attributes):
            check = timeline.check(event.user_id, group, event.time, event.config_version, unit_id)
            if check.is_mismatch:
                mismatch = Mismatch(event, check.expected)
                findings.mismatches[timeline.key, check.phase].append(mismatch)


class _Earlier:
    """Whether this very batch has come before, which is remembered for longer than its events."""

    def __init__(self, connection: Connection, digest: int) -> None:
        self._connection, self._digest = connection, digest
        self.has_come = batches.has_come(connection, digest)
        rows = batches.refusals_of(connection, digest) if self.has_come else {}
        self._refused = {_as_refused(read_event(raw)): id for id, raw in rows.items()}

    def has_counted(self, event: Event) -> bool:
        return _as_refused(event) not in self._refused

    def remember(self, accepted: list[Event], refused: list[tuple[Event, AssignError]]) -> None:
        connection = self._connection
        if self.has_come:
            passed = self._refused.keys() & map(_as_refused, accepted)
            batches.remove_refusals(connection, [self._refused[each] for each in passed])
        else:
            batches.add(connection, self._digest)
            rows = [_refusal(self._digest, event, error) for event, error in refused]
            batches.add_refusals(connection, screened_refusals(connection, rows))


def _batch_digest(read: Collection[Event]) -> int:
    """The same for the same set of events, however they are ordered or spelt."""
    ids = sum(map(hash128, {event.id for event in read}))
    # The same ids may rightly come again for another experiment, group, name or day.
    routes = sorted(map(repr, set(map(_route, read))))
    times = [event.time for event in read]
    text = f"{ids} {routes} {min(times, default=0)} {max(times, default=0)}"
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), signed=True)


def _refusal(digest: int, event: Event, error: AssignError) -> dict[str, object]:
    return {
        "batch": digest,
        "experiment": event.experiment,
        "user_id": event.user_id,
        "code": error.code,
        "event": tie_break(event.content()),
    }
