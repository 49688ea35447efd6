"""Exposures that clients report, and reading the stored ones."""

import time
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from msgspec import structs

from assign.audit.events.event import MAX_SECONDS_AHEAD, Event, read_event
from assign.engine.times import format_time
from assign.errors import Invalid, Unavailable
from assign.server.worker import Worker
from assign.services.access.tokens import Token
from assign.services.config import catalog
from assign.services.config.records import Experiment
from assign.services.fields import Model, Time
from assign.services.health.backlog import Completeness
from assign.services.health.counting import MICROSECONDS, Findings, Mismatch, find_refusals
from assign.services.ingest.batches import Receipt, defer_unreadable, read_each, refusals
from assign.store.config import records
from assign.store.database import Database
from assign.store.ingest import exposures

PAGE_ROWS = 5_000
EXPORT_WAIT_SECONDS = 15

_FIELDS = {"experiment", "user_id", "group", "time", "config_version"}
_EPOCH = datetime.fromtimestamp(0, UTC)


class Exposure(Model):
    """A user's first exposure to one group in one phase."""

    experiment: str
    phase: int
    user_id: str
    group: str
    time: Time
    config_version: int | None


def report_exposures(worker: Worker, sender: Token, items: Sequence[object]) -> Receipt:
    """Returns once they are committed."""
    reported, errors = read_each(items, _read_exposure)
    with worker.database.read() as connection:
        state = records.state(connection)
    # The sender may have learnt of a change from another worker.
    if worker.config.current.identity != (state.store_id, state.config_version):
        worker.config.refresh()
    keys = {exposure.experiment or "" for exposure in reported.values()}
    loaded = worker.config.current
    audited = worker.timelines.get(loaded, keys)
    errors |= refusals(reported, audited, time.time() + MAX_SECONDS_AHEAD)
    findings = Findings()
    findings.refusals = find_refusals("exposure", items, errors, loaded.experiments)
    for index, exposure in reported.items():
        if index in errors:
            continue
        key, group, version = exposure.experiment, exposure.group, exposure.config_version
        assert key is not None
        assert group is not None
        check = audited[key].timeline.check(exposure.user_id, group, exposure.time, version)
        if check.is_counted:
            moment = round(exposure.time * MICROSECONDS)
            findings.expose(key, check.phase, group, version, exposure.user_id, moment)
        if check.is_mismatch:
            findings.mismatches[key, check.phase].append(Mismatch(exposure, check.expected))
    with worker.database.write() as connection:
        findings.save(connection, sender)
    defer_unreadable(reported.values(), loaded.unreadable)
    return Receipt.of(len(items), errors)


def user_exposures(
    worker: Worker, experiments: Sequence[Experiment], user_id: str
) -> list[Exposure]:
    """Those that are stored, oldest first."""
    keys = [experiment.key for experiment in experiments]
    last_phase = max((experiment.phase for experiment in experiments), default=0)
    with worker.database.read() as connection:
        return [
            Exposure(**_fields(row))
            for row in exposures.of_user(connection, keys, last_phase, user_id)
        ]


def await_exposures(worker: Worker, key: str, *, allow_behind: bool) -> Completeness:
    """Before an export, which must not pass for whole while exposures wait to be stored."""
    with worker.database.read() as connection:
        catalog.get(connection, Experiment, key)
    completeness = worker.backlog.catch_up(1 if allow_behind else EXPORT_WAIT_SECONDS)
    if completeness.behind and not allow_behind:
        raise Unavailable(
            "the store is behind: some exposures that were answered are not stored yet. "
            "Try again, or add allow_behind=true for those that are",
            code="behind",
        )
    return completeness


def stored_exposures(database: Database, key: str) -> Iterator[list[dict[str, Any]]]:
    """Pages by phase and user, with the fields of `Exposure`. Each is a transaction of its own."""
    after = (0, "", "")
    while True:
        with database.read() as connection:
            rows = exposures.page(connection, key, after, PAGE_ROWS)
        if not rows:
            return
        yield list(map(_fields, rows))
        after = rows[-1].phase, rows[-1].user_id, rows[-1].group_key


def _read_exposure(raw: object) -> Event:
    """An exposure is checked like an event, and has an empty id."""
    if not isinstance(raw, dict):
        raise Invalid("must be a JSON object")
    if unknown := raw.keys() - _FIELDS:
        raise Invalid(f"unknown field {min(unknown)[:60]!r}")
    if raw.get("group") is None:
        raise Invalid("is required", field="group")
    return structs.replace(read_event(raw | {"id": "exposure"}), id="")


def _fields(row: Any) -> dict[str, Any]:
    experiment, phase, user_id, group, microseconds, config_version = row
    return {
        "experiment": experiment,
        "phase": phase,
        "user_id": user_id,
        "group": group,
        "time": format_time(_EPOCH + timedelta(microseconds=microseconds)),
        "config_version": config_version,
    }
