"""Exposures and events from a browser token, which anyone may have copied from a page.

So they reach public experiments alone, and to them a private one is as unknown as any other key.
A group that the salt does not give is refused and raises no mismatch, or one request could condemn
an experiment. The receipt hides that refusal, which would tell who is targeted or overridden.
"""

import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from assign.audit.events.event import (
    MAX_SECONDS_AHEAD,
    Event,
    read_event,
    read_time,
    to_microseconds,
)
from assign.audit.events.timeline import Check
from assign.engine.units import unit_of
from assign.engine.user_ids import MAX_ID_LENGTH
from assign.errors import AssignError, Invalid
from assign.server.worker import Worker
from assign.services.access.tokens import Token
from assign.services.config.records import Experiment
from assign.services.health.browser_senders import Counted
from assign.services.health.findings import Findings, Source, find_refusals
from assign.services.ingest.batches import Receipt, read_each, refusals
from assign.services.ingest.browser_reach import (
    MAX_AGE_SECONDS,
    names_reached,
    public_experiments,
    recorded_user,
)
from assign.services.ingest.events import ingest_events
from assign.services.ingest.exposures import no_unit, read_exposure
from assign.services.ingest.first_exposures import Sighting, save_sightings, sighting_in_experiment
from assign.services.ingest.timelines import Audited

# Ids decide what is a repeat, and what is sampled, so a page must not take a server's.
ID_PREFIX = "browser-token:"

_WRONG_GROUP = "wrong_group"


def public_version(experiment: Experiment) -> int:
    """Stands for the config version, which would show every change to a private experiment."""
    return _milliseconds(experiment.updated_at.timestamp())


def report_exposures(worker: Worker, sender: Token, items: Sequence[object]) -> Receipt:
    batch = _Batch(worker, sender, "exposure", items, _read_exposure)
    sightings, counted = [], Counter[tuple[str, Counted]]()
    for index, exposure in batch.passing().items():
        key, version = exposure.experiment or "", exposure.config_version
        audited, definition = batch.audited[key], batch.config.snapshot.definitions[key]
        # A page may show a group that it kept, so it is held against the revision that gave it.
        times = [exposure.time] if version is None else [_began(audited, version), exposure.time]
        if not (check := batch.check(index, times)):
            continue
        if check.phase < audited.timeline.phase_at(exposure.time):
            counted[key, "outdated_exposures"] += 1
            continue
        counted[key, "exposures"] += 1
        if check.is_counted:
            user_id = recorded_user(batch.config, batch.public[key], exposure.user_id)
            who = user_id, exposure.attributes
            served = check.phase, exposure.group or "", version
            moment = to_microseconds(exposure.time)
            sightings.append(sighting_in_experiment(definition, *served, *who, moment))
    return batch.finish(counted, sightings)


def report_events(worker: Worker, sender: Token, items: Sequence[object]) -> Receipt:
    batch = _Batch(worker, sender, "event", items, _read_event)
    reached = {
        key: list(names_reached(batch.config, each))
        for key, each in batch.public.items()
        if each.status != "archived"
    }
    for index, event in batch.passing().items():
        keys = [key for key in reached if event.only_in is None or key in event.only_in]
        event.only_in = list(dict.fromkeys(name for key in keys for name in reached[key]))
        if not event.only_in:
            problem = "no experiment is public, so it would count for nothing"
            batch.errors[index] = Invalid(problem, code="no_public_experiment")
        elif event.group is not None:
            batch.check(index, [event.time])
    passing = batch.passing()
    new: list[Event] = []  # A page that is leaving hears no answer, so repeats are common.
    if passing:
        receipt = ingest_events(worker, sender, [each.content() for each in passing.values()], new)
        for rejection in receipt.rejected:
            error = Invalid(rejection.message, code=rejection.code)
            batch.errors[list(passing)[rejection.index]] = error
    counted = Counter[tuple[str, Counted]](
        (key, "events")
        for event in new
        for key in event.only_in or ()
        if key in reached and event.experiment in (None, key)
    )
    return batch.finish(counted, [])


class _Batch:
    """The checks and the bookkeeping that exposures and events share."""

    def __init__(
        self,
        worker: Worker,
        sender: Token,
        source: Source,
        items: Sequence[object],
        read: Callable[[object], Event],
    ) -> None:
        self._worker, self._sender, self._source, self._items = worker, sender, source, items
        self._read, self.errors = read_each(items, read)
        worker.config.refresh()  # The page may have learnt of a change from another worker.
        self.config, now = worker.config.current, time.time()
        self.public = public_experiments(self.config)
        named = {each.experiment for each in self._read.values()}
        self.audited = worker.timelines.get(self.config, self.public.keys() & named)
        self.errors |= refusals(self._read, self.audited, now + MAX_SECONDS_AHEAD)
        for index, each in self.passing().items():
            if each.time < now - MAX_AGE_SECONDS:
                problem = f"may be at most {MAX_AGE_SECONDS // 3_600} hours old for a browser token"
                self.errors[index] = Invalid(problem, field="time", code="too_old")
            elif each.experiment is not None and each.config_version is not None:
                each.config_version = _config_version(
                    self.audited[each.experiment], each.config_version
                )

    def passing(self) -> dict[int, Event]:
        return {index: each for index, each in self._read.items() if index not in self.errors}

    def check(self, index: int, times: Sequence[float]) -> Check | None:
        """Refuses the record unless its group was the user's at one of these times."""
        record = self._read[index]
        key, user_id, group = record.experiment or "", record.user_id, record.group or ""
        timeline = self.audited[key].timeline
        if (unit_id := unit_of(timeline.unit, user_id, record.attributes)) is None:
            self.errors[index] = no_unit(self.config.snapshot.definitions[key])
            return None
        for moment in times if self.public[key].status != "draft" else ():
            check = timeline.check(user_id, group, moment, record.config_version, unit_id)
            if not check.is_mismatch:
                return check
        problem = "is not one that this service gave the user"
        self.errors[index] = Invalid(problem, field="group", code=_WRONG_GROUP)
        return None

    def finish(
        self, counted: Mapping[tuple[str, Counted], int], sightings: list[Sighting]
    ) -> Receipt:
        findings = Findings()
        findings.refusals = find_refusals(self._source, self._items, self.errors, self.public)
        if sightings or findings.refusals:
            with self._worker.database.write(gives_way=True) as connection:
                save_sightings(connection, sightings)
                findings.save(connection, self._sender)
        for (key, name), count in counted.items():
            self._worker.browser_tally.add(self.public[key], self._sender, name, count)
        refused = len(self.errors)
        self._worker.counters.ingested(self._source, len(self._items) - refused, refused)
        told: dict[int, AssignError] = {
            index: error for index, error in self.errors.items() if error.code != _WRONG_GROUP
        }
        return Receipt.of(len(self._items), told)


def _read_exposure(raw: object) -> Event:
    exposure, is_member = read_exposure(raw)
    if is_member:
        raise Invalid("cannot be reported with a browser token", field="holdout")
    return exposure


def _read_event(raw: object) -> Event:
    event = read_event(raw)
    if len(event.id) > (room := MAX_ID_LENGTH - len(ID_PREFIX)):
        raise Invalid(f"may have at most {room} characters for a browser token", field="id")
    event.id = ID_PREFIX + event.id
    return event


def _config_version(audited: Audited, public: int) -> int:
    """A version is its change's time in milliseconds, or above that if changes came close."""
    versions = (
        period["config_version"]
        for period in reversed(audited.periods)
        if min(period["config_version"], _milliseconds(read_time(period["changed_at"]))) <= public
    )
    return max(public, next(versions, public))


def _began(audited: Audited, version: int) -> float:
    held = (each for each in reversed(audited.periods) if each["config_version"] <= version)
    return read_time(next(held, audited.periods[0])["changed_at"])


def _milliseconds(seconds: float) -> int:
    return int(seconds * 1_000)
