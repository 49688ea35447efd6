"""Exposures that clients report, and reading the stored ones."""

import time
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from assign.audit.events import MAX_SECONDS_AHEAD, Event, read_event
from assign.errors import Invalid
from assign.services import catalog
from assign.services.audit.batches import Receipt, read_each, refusals
from assign.services.audit.counting import MICROSECONDS, Findings, Mismatch
from assign.services.fields import Model, Time
from assign.services.records import Experiment
from assign.services.tokens import Token
from assign.services.worker import Worker
from assign.store import config
from assign.store.audit import exposures

PAGE_ROWS = 5_000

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
        state = config.state(connection)
    # The sender may have learnt of a change from another worker.
    if worker.config.current.identity != (state.store_id, state.config_version):
        worker.config.refresh()
    keys = {exposure.experiment or "" for exposure in reported.values()}
    audited = worker.timelines.get(worker.config.current, keys)
    errors |= refusals(reported, audited, time.time() + MAX_SECONDS_AHEAD)
    findings = Findings()
    for index, exposure in reported.items():
        if index in errors:
            continue
        _, user_id, seconds, _, _, key, group, version, _, _ = exposure
        assert key is not None
        assert group is not None
        check = audited[key].timeline.check(user_id, group, seconds, version)
        if check.is_counted:
            moment = round(seconds * MICROSECONDS)
            findings.expose(key, check.phase, group, version, user_id, moment)
        if check.is_mismatch:
            findings.mismatches[key, check.phase].append(Mismatch(exposure, check.expected))
    with worker.database.write() as connection:
        findings.save(connection, sender)
    return Receipt.of(len(items), errors)


def user_exposures(
    worker: Worker, experiments: Sequence[Experiment], user_id: str
) -> list[Exposure]:
    """Oldest first."""
    worker.exposures.flush()
    keys = [experiment.key for experiment in experiments]
    last_phase = max((experiment.phase for experiment in experiments), default=0)
    with worker.database.read() as connection:
        return list(map(_exposure, exposures.of_user(connection, keys, last_phase, user_id)))


def every_exposure(worker: Worker, key: str) -> Iterator[list[Exposure]]:
    """Pages by phase and user. No transaction stays open while the caller works."""
    with worker.database.read() as connection:
        catalog.get(connection, Experiment, key)
    worker.exposures.flush()

    def pages() -> Iterator[list[Exposure]]:
        after = (0, "", "")
        while True:
            with worker.database.read() as connection:
                rows = exposures.page(connection, key, after, PAGE_ROWS)
            if not rows:
                return
            yield list(map(_exposure, rows))
            after = rows[-1].phase, rows[-1].user_id, rows[-1].group_key

    return pages()


def _read_exposure(raw: object) -> Event:
    """An exposure is checked like an event, and has an empty id."""
    if not isinstance(raw, dict):
        raise Invalid("must be a JSON object")
    if unknown := raw.keys() - _FIELDS:
        raise Invalid(f"unknown field {min(unknown)[:60]!r}")
    if raw.get("group") is None:
        raise Invalid("is required", field="group")
    return Event("", *read_event(raw | {"id": "exposure"})[1:])


def _exposure(row: Any) -> Exposure:
    return Exposure(
        experiment=row.experiment,
        phase=row.phase,
        user_id=row.user_id,
        group=row.group_key,
        time=_EPOCH + timedelta(microseconds=row.time),
        config_version=row.config_version,
    )
