"""Exposures that senders report: each is read, checked against the salt, and stored."""

import time
from collections.abc import Mapping, Sequence

from msgspec import structs

from assign.audit.events.event import (
    MAX_SECONDS_AHEAD,
    Event,
    future_time,
    read_event,
    to_microseconds,
)
from assign.engine import Definition
from assign.engine.exposures import HELD_OUT, INCLUDED
from assign.engine.units import unit_name, unit_of
from assign.errors import AssignError, Invalid
from assign.server.worker import Worker
from assign.services.access.tokens import Token
from assign.services.config.snapshots import LoadedConfig
from assign.services.health.findings import Findings, Mismatch, find_refusals
from assign.services.ingest.batches import Receipt, defer_unreadable, read_each, refusals
from assign.services.ingest.first_exposures import (
    Sighting,
    save_sightings,
    sighting_in_experiment,
    sighting_in_holdout,
)
from assign.store.config import records

_FIELDS = {"experiment", "holdout", "user_id", "group", "time", "config_version", "attributes"}


def report_exposures(worker: Worker, sender: Token, items: Sequence[object]) -> Receipt:
    """Returns once they are committed."""
    read, errors = read_each(items, read_exposure)
    with worker.database.read() as connection:
        state = records.state(connection)
    # The sender may have learnt of a change from another worker.
    if worker.config.current.identity != (state.store_id, state.config_version):
        worker.config.refresh()
    config, latest = worker.config.current, time.time() + MAX_SECONDS_AHEAD
    reported = {index: each for index, (each, is_member) in read.items() if not is_member}
    members = {index: each for index, (each, is_member) in read.items() if is_member}
    audited = worker.timelines.get(config, {each.experiment or "" for each in reported.values()})
    errors |= refusals(reported, audited, latest)
    findings, sightings = Findings(), _holdout_sightings(config, members, latest, errors)
    for index, exposure in reported.items():
        if index in errors:
            continue
        key, group, version = exposure.experiment, exposure.group, exposure.config_version
        assert key is not None
        assert group is not None
        definition, user_id = config.snapshot.definitions[key], exposure.user_id
        attributes, moment = exposure.attributes, to_microseconds(exposure.time)
        if (unit_id := unit_of(unit_name(definition), user_id, attributes)) is None:
            errors[index] = no_unit(definition)
            continue
        check = audited[key].timeline.check(user_id, group, exposure.time, version, unit_id)
        if check.is_counted:
            sightings.append(
                sighting_in_experiment(
                    definition, check.phase, group, version, user_id, attributes, moment
                )
            )
        if check.is_mismatch:
            findings.mismatches[key, check.phase].append(Mismatch(exposure, check.expected))
    findings.refusals = find_refusals("exposure", items, errors, config.experiments)
    with worker.database.write(gives_way=True) as connection:
        save_sightings(connection, sightings)
        findings.save(connection, sender)
    defer_unreadable(reported.values(), config.unreadable)
    return Receipt.of(len(items), errors)


def _holdout_sightings(
    config: LoadedConfig,
    members: Mapping[int, Event],
    latest: float,
    errors: dict[int, AssignError],
) -> list[Sighting]:
    """Adds those that it refuses to `errors`."""
    if not members:
        return []
    definitions = config.snapshot.definitions.values()
    by_holdout = {each["holdout"]["key"]: each for each in definitions if each["holdout"]}
    sightings = []
    for index, member in members.items():
        definition, side = by_holdout.get(member.experiment or ""), member.group
        if definition is None:
            problem = f"no experiment has the holdout {member.experiment!r}"
            errors[index] = Invalid(problem, field="holdout", code="unknown_holdout")
        elif side is None or side not in (HELD_OUT, INCLUDED):
            problem = f"must be {HELD_OUT} or {INCLUDED} for a holdout"
            errors[index] = Invalid(problem, field="group", code="unknown_group")
        elif member.time > latest:
            errors[index] = future_time()
        elif unit_of(unit_name(definition), member.user_id, member.attributes) is None:
            errors[index] = no_unit(definition)
        else:
            about = member.config_version, member.user_id, member.attributes
            moment = to_microseconds(member.time)
            sightings.append(sighting_in_holdout(definition, side, *about, moment))
    return sightings


def no_unit(definition: Definition) -> Invalid:
    problem = f"must have the unit {unit_name(definition)!r}, as text or an integer"
    return Invalid(problem, field="attributes", code="no_unit")


def read_exposure(raw: object) -> tuple[Event, bool]:
    """It is checked like an event, and has an empty id. True if its `experiment` is a holdout."""
    if not isinstance(raw, dict):
        raise Invalid("must be a JSON object")
    if unknown := raw.keys() - _FIELDS:
        raise Invalid(f"unknown field {min(unknown)[:60]!r}")
    if raw.get("group") is None:
        raise Invalid("is required", field="group")
    fields = raw | {"id": "exposure"}
    if (holdout := fields.pop("holdout", None)) is not None:
        if raw.get("experiment") is not None or not isinstance(holdout, str):
            raise Invalid("must be a holdout's key, in place of `experiment`", field="holdout")
        fields["experiment"] = holdout
    return structs.replace(read_event(fields), id=""), holdout is not None
