"""From an experiment's entry in a config file to its next record. Reads and writes nothing."""

from datetime import datetime
from typing import Any

from assign.engine import compile_experiment, ranges
from assign.engine.hashing import BUCKETS, percent_to_buckets
from assign.errors import Conflict, Invalid
from assign.services.config import revisions
from assign.services.config.records import (
    UNSTORED_DEFAULTS,
    Experiment,
)
from assign.services.config.settings.experiment_settings import Group, NewExperiment
from assign.services.config.settings.sampler_settings import StoredSampler
from assign.services.fields import validate

Entry = dict[str, Any]


_STORE_MADE = Experiment.model_fields.keys() - NewExperiment.model_fields.keys()


def planned_experiment(
    entry: Entry, current: Experiment | None, now: datetime, confirmed: bool
) -> Experiment:
    """The entry's settings go through the same rules as any other change."""
    if current:  # Only a new experiment must name its groups.
        entry = {"groups": current.groups} | entry
    if "phases" in entry:  # An export leaves these out where they have their defaults.
        entry = UNSTORED_DEFAULTS | entry
    settings = validate(NewExperiment, {k: v for k, v in entry.items() if k not in _STORE_MADE})
    if "phases" in entry:
        filed = _filed_record(entry, settings)
        before = current or filed
        start = _caught_up(current, filed) if current else filed
        after = revisions.revised(start, _given(settings, filed, current), now, filed.allocation)
    elif current:
        before, after = current, revisions.revised(current, settings.given(), now)
    else:
        return revisions.first_revision(settings, now)
    revisions.require_confirmation(before, after, confirmed)
    return after


def _given(
    settings: NewExperiment, filed: Experiment, current: Experiment | None
) -> dict[str, Any]:
    """An export's settings. Only what was edited by hand since takes on later meanings."""
    given = settings.given()
    if current and filed.revision > current.revision:  # Its own store saved what differs here.
        as_filed = {"meanings": filed.meanings or [], "winner_for": filed.winner_for or "everyone"}
        return given | as_filed
    if current and filed.meanings == current.meanings:
        given.pop("meanings", None)
    return given


def _filed_record(entry: Entry, settings: NewExperiment) -> Experiment:
    seeded = [dict(sampler) for sampler in settings.samplers if sampler.seed]
    filed = validate(Experiment, entry | {"samplers": seeded})
    for index, phase in enumerate(filed.phases):
        owned = [pair for group in phase.allocation.values() for pair in group]
        if not ranges.are_disjoint(owned) or ranges.size(owned) != BUCKETS:
            raise Invalid("must give every bucket one owner", field=f"phases[{index}].allocation")
        if phase.number != index + 1:
            raise Invalid(f"must be {index + 1}", field=f"phases[{index}].number")
        if phase.origin and (problem := _origin_problem(filed, index)):
            raise Invalid(problem, field=f"phases[{index}].origin")
    return filed


def _origin_problem(filed: Experiment, index: int) -> str | None:
    """Tried at full traffic, where the variations are widest."""
    phase = filed.phases[index]
    trial = filed.model_copy(
        update={
            "phases": filed.phases[: index + 1],
            "groups": [Group.model_construct(key=key, weight=1) for key in phase.allocation],
            "status": "running",
            "traffic": 100,
            "targeting": [],
            "overrides": [],
        }
    )
    return compile_experiment(trial.definition(), 0).problem


def _caught_up(current: Experiment, filed: Experiment) -> Experiment:
    """With the phases, samplers and layer buckets that the file's own store has added."""
    phases = current.phases + filed.phases[current.phase :]
    shared = min(current.phase, filed.phase)
    if filed.salts()[:shared] != current.salts()[:shared] or filed.salt != phases[-1].salt:
        raise Conflict(
            f"the file's salt for {filed.key!r} is not this store's, and a salt is never edited; "
            "export a fresh file, or take out `phases` to apply the settings alone",
            field="phases",
            code="salt_differs",
        )
    for index, (ours, theirs) in enumerate(zip(current.phases, filed.phases, strict=False)):
        if ours.origin != theirs.origin:
            raise Conflict(
                "is not this store's, and is never edited, as that would move users",
                field=f"phases[{index}].origin",
                code="salt_differs",
            )
    known = {sampler.key for sampler in current.samplers + current.retired_samplers}

    def added(samplers: list[StoredSampler]) -> list[StoredSampler]:
        return [sampler for sampler in samplers if sampler.key not in known]

    # After a hand edit of `traffic`, the file's buckets are older news than the store's.
    share = filed.layer_share
    sizes = (percent_to_buckets(filed.traffic), *([0] if filed.status == "stopped" else []))
    fits_traffic = share and ranges.size(share.ranges) in sizes
    return current.model_copy(
        update={
            "phases": phases,
            "samplers": current.samplers + added(filed.samplers),
            "retired_samplers": current.retired_samplers + added(filed.retired_samplers),
            "layer_share": share if fits_traffic else current.layer_share,
        }
    )
