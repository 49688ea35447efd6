"""Works out an experiment's next record from new settings. Reads and writes nothing."""

from datetime import datetime
from typing import Any

from assign.engine.allocation import Allocation, allocate, fits, moved_buckets, reallocate
from assign.engine.hashing import BUCKETS
from assign.errors import Conflict, Invalid
from assign.services.experiment_settings import CommonSettings, NewExperiment
from assign.services.records import Experiment, Phase
from assign.services.sampler_settings import revise_samplers
from assign.services.transaction import new_salt


def first_revision(settings: NewExperiment, now: datetime) -> Experiment:
    settings.check()
    phase = Phase(
        number=1,
        cause="created",
        started_at=now,
        salt=new_salt(),
        allocation=allocate(settings.weights),
    )
    return Experiment(
        key=settings.key,
        revision=1,
        created_at=now,
        updated_at=now,
        phases=[phase],
        samplers=revise_samplers([], [], settings.samplers, now)[0],
        **{name: getattr(settings, name) for name in CommonSettings.model_fields},
    )


def revised(
    current: Experiment,
    settings: dict[str, Any],
    now: datetime,
    preferred: Allocation | None = None,
) -> Experiment:
    """`settings` holds the validated fields that change. `preferred` is used if it fits them."""
    update = dict(settings)
    if update.get("status") == "draft" and current.status != "draft":
        raise Invalid("cannot go back to draft; pause the experiment instead", field="status")
    if update.get("status") in ("running", "paused"):
        update.setdefault("winner", None)
    if "samplers" in update:
        update["samplers"], update["retired_samplers"] = revise_samplers(
            current.samplers, current.retired_samplers, update["samplers"], now
        )
    experiment = current.model_copy(update=update)
    experiment.check()
    if current.status == "draft":  # Nobody has been served, so there is nobody to keep in place.
        allocation = allocate(experiment.weights)
    elif preferred and fits(preferred, experiment.weights):
        allocation = preferred
    else:
        allocation = reallocate(current.allocation, experiment.weights)
    return experiment.model_copy(update={"phases": _phases(current, allocation, now)})


def restarted(current: Experiment, now: datetime) -> Experiment:
    phase = Phase(
        number=current.phase + 1,
        cause="restarted",
        started_at=now,
        salt=new_salt(),
        allocation=allocate(current.weights),
    )
    return current.model_copy(update={"phases": [*current.phases, phase]})


def needs_confirmation(before: Experiment, after: Experiment) -> bool:
    """Whether users who may have seen one group would get another."""
    return before.status != "draft" and after.phase != before.phase


def require_confirmation(before: Experiment, after: Experiment, confirmed: bool) -> None:
    if confirmed or not needs_confirmation(before, after):
        return
    if after.salt == before.salt:
        percent = 100 * moved_buckets(before.allocation, after.allocation) / BUCKETS
        effect = f"move {percent:g}% of the users of {before.key!r} to another group"
    else:
        effect = f"reshuffle the users of {before.key!r}"
    raise Conflict(
        f"this would {effect} and start a new phase; confirm the moves to go ahead",
        field="confirm_moves",
        code="would_move_users",
    )


def _phases(current: Experiment, allocation: Allocation, now: datetime) -> list[Phase]:
    *earlier, phase = current.phases
    update: dict[str, Any] = {"allocation": allocation}
    if current.status != "draft" and moved_buckets(phase.allocation, allocation):
        earlier.append(phase)
        update |= {"number": phase.number + 1, "cause": "reallocated", "started_at": now}
    return [*earlier, phase.model_copy(update=update)]
