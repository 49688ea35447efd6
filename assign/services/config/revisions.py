"""Works out an experiment's next record from new settings. Reads and writes nothing.

A stored experiment keeps deciding as it did. It takes on one of the engine's later meanings only
when the part that the meaning is about is saved anew, and it holds nothing about meanings that it
has no use for.
"""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from assign.engine.allocation import Allocation, allocate, fits, moved_buckets, reallocate
from assign.engine.hashing import BUCKETS
from assign.engine.impact import enrolled_shares
from assign.engine.meanings import NONE, Meanings, rereadings
from assign.engine.targeting import attribute_names, leaves, operands
from assign.engine.values import as_text
from assign.errors import Conflict, Invalid
from assign.services.config.records import Experiment, Phase
from assign.services.config.settings.experiment_settings import CommonSettings, NewExperiment
from assign.services.config.settings.origins import Origin
from assign.services.config.settings.ramp_plans import RampProgress
from assign.services.config.settings.sampler_settings import revise_samplers
from assign.services.config.transaction import new_salt

_FIXED_AT_LAUNCH = {
    "unit": "another would move everyone",
    "assigned_elsewhere": "the two systems would give users different groups",
}


def first_revision(settings: NewExperiment, now: datetime) -> Experiment:
    settings.check()
    phase = Phase(
        number=1,
        cause="created",
        started_at=now,
        salt=new_salt(),
        allocation=allocate(settings.weights),
    )
    experiment = Experiment(
        key=settings.key,
        revision=1,
        created_at=now,
        updated_at=now,
        phases=[phase],
        samplers=revise_samplers([], [], settings.samplers, now)[0],
        **{name: getattr(settings, name) for name in CommonSettings.model_fields},
    )
    given = settings.given()
    return _with_ramp(None, _adopted(None, experiment, given), given, now)


def first_imported(settings: NewExperiment, origin: Origin, now: datetime) -> Experiment:
    experiment = first_revision(settings, now)
    experiment = _with_last_phase(experiment, cause="imported", origin=origin)
    experiment.check()
    return _with_last_phase(experiment, origin_shares=_origin_shares(experiment))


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
    for name, why in _FIXED_AT_LAUNCH.items():
        stands = getattr(current, name)
        if current.status != "draft" and update.get(name, stands) != stands:
            raise Invalid(f"is fixed at launch, as {why}; create a new experiment", field=name)
    if update.get("status") in ("running", "paused"):
        update.setdefault("winner", None)
    if "samplers" in update:
        update["samplers"], update["retired_samplers"] = revise_samplers(
            current.samplers, current.retired_samplers, update["samplers"], now
        )
    experiment = current.model_copy(update=update)
    experiment.check()
    experiment = _with_ramp(current, _adopted(current, experiment, settings), settings, now)
    if current.status == "draft":  # Nobody has been served, so there is nobody to keep in place.
        allocation = allocate(experiment.weights)
    elif preferred and fits(preferred, experiment.weights):
        allocation = preferred
    else:
        allocation = reallocate(current.allocation, experiment.weights)
    experiment = experiment.model_copy(update={"phases": _phases(current, allocation, now)})
    return _with_origin_shares(experiment, current, now)


def restarted(current: Experiment, now: datetime) -> Experiment:
    phase = Phase(
        number=current.phase + 1,
        cause="restarted",
        started_at=now,
        salt=new_salt(),
        allocation=allocate(current.weights),
        origin=_outlasting_restart(current),
    )
    return current.model_copy(update={"phases": [*current.phases, phase]})


def ramp_resumed(current: Experiment, now: datetime) -> Experiment:
    progress = current.ramp_progress
    if not progress or not current.next_step:
        raise Invalid("there is no ramp plan with a step left to take", field="resume_ramp")
    if progress.state == "active":
        return current
    active = RampProgress(state="active", since=now, warnings=progress.warnings)
    return current.model_copy(update={"ramp_progress": active})


def needs_confirmation(before: Experiment, after: Experiment) -> bool:
    """Whether users who may have seen one group would get another, or make way for other users."""
    reshuffles = (after.salt, after.origin) != (before.salt, before.origin)
    moves = reshuffles or moved_buckets(before.allocation, after.allocation) > 0
    return before.status != "draft" and (moves or is_displaced(before, after))


def is_displaced(before: Experiment, after: Experiment) -> bool:
    """Whether it resumes in a new phase because others took its buckets in its layer."""
    is_reallocated = after.phase > before.phase and after.phases[-1].cause == "reallocated"
    return (
        bool(after.layer)
        and is_reallocated
        and not moved_buckets(before.allocation, after.allocation)
    )


def require_confirmation(before: Experiment, after: Experiment, confirmed: bool) -> None:
    if confirmed or not needs_confirmation(before, after):
        return
    if is_displaced(before, after):
        effect = f"serve {before.key!r} to other users, as it no longer has its layer's buckets,"
    elif (after.salt, after.origin) == (before.salt, before.origin):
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


def _with_last_phase(experiment: Experiment, **update: object) -> Experiment:
    *earlier, phase = experiment.phases
    return experiment.model_copy(update={"phases": [*earlier, phase.model_copy(update=update)]})


def _origin_shares(experiment: Experiment) -> dict[str, float] | None:
    if not experiment.origin or not experiment.origin.split:
        return None
    shares = enrolled_shares({**experiment.definition(), "holdout": None})
    return {key: float(share) for key, share in shares.items()} if shares else None


def _with_origin_shares(after: Experiment, before: Experiment, now: datetime) -> Experiment:
    """The sample ratio test needs one split per phase, so a ramp that alters it starts another."""
    shares, phase = _origin_shares(after), after.phases[-1]
    if after.phase != before.phase:
        return _with_last_phase(after, origin_shares=shares)
    if shares is None or shares == phase.shares:
        return after
    update = {"number": phase.number + 1, "cause": "ramped", "started_at": now}
    ramped = phase.model_copy(update=update | {"origin_shares": shares})
    return after.model_copy(update={"phases": [*after.phases, ramped]})


def _outlasting_restart(experiment: Experiment) -> Origin | None:
    """A restart reshuffles users. It must not let in those whom a namespace or condition bars."""
    origin = experiment.origin
    if origin and (
        origin.gates
        or origin.id_attribute
        in attribute_names(experiment.targeting, frozenset(experiment.meanings or ()))
    ):
        return origin.model_copy(update={"split": None})
    return None


def _with_ramp(
    before: Experiment | None, after: Experiment, given: Mapping[str, Any], now: datetime
) -> Experiment:
    if not after.ramp_plan:
        return after.model_copy(update={"ramp_progress": None})
    if before and before.ramp_plan and before.status != "draft":
        return after.model_copy(update={"ramp_progress": _ramp_progress(before, after, now)})
    first = after.ramp_plan[0].traffic
    # Settings that were copied from elsewhere bring along the step that their plan had reached.
    steps = [step.traffic for step in after.ramp_plan] if "ramp_plan" in given else []
    if given.get("traffic", first) not in (first, before and before.traffic, *steps):
        problem = f"is set by the ramp plan, which starts at {first:g}%; change the plan instead"
        raise Invalid(problem, field="traffic")
    progress = None if after.status == "draft" else RampProgress(state="active", since=now)
    return after.model_copy(update={"traffic": first, "ramp_progress": progress})


def _ramp_progress(before: Experiment, after: Experiment, now: datetime) -> RampProgress:
    """Of a plan that has begun. It never undoes what a person took back."""
    progress = before.ramp_progress or RampProgress(state="active", since=now)
    is_replanned = after.ramp_plan != before.ramp_plan

    def anew(state: str, reason: str = "") -> RampProgress:
        return progress.model_copy(update={"state": state, "since": now, "reason": reason})

    if progress.state == "finished":
        return anew("active") if is_replanned and after.next_step else progress
    if not after.next_step:
        return anew("finished")
    if progress.state == "halted":
        return progress
    if after.traffic < before.traffic and not is_replanned:
        return anew("halted", "the traffic was lowered by hand")
    resumes = after.status == "running" and before.status != "running"
    return anew("active") if resumes or after.traffic != before.traffic else progress


def _adopted(before: Experiment | None, after: Experiment, given: Mapping[str, Any]) -> Experiment:
    """`after` is `before` with the settings `given`, which can also choose for themselves."""
    update = {
        "meanings": _meanings(before, after, given.get("meanings")),
        "winner_for": _winner_for(before, after, given.get("winner_for")),
    }
    return after.model_copy(update=update)


def _meanings(
    before: Experiment | None, after: Experiment, chosen: list[str] | None
) -> list[str] | None:
    tests = list(leaves(after.targeting))
    if chosen is not None:
        wanted = frozenset(chosen)
    elif before:
        kept = [_as_typed(test) for test in leaves(before.targeting)]
        saved_anew = (test for test in tests if _as_typed(test) not in kept)
        wanted = _rereadings(saved_anew).union(before.meanings or ())
    else:
        wanted = _rereadings(tests)
    return sorted(wanted & _rereadings(tests)) or None


def _rereadings(tests: Iterable[Mapping[str, Any]]) -> Meanings:
    return NONE.union(*map(rereadings, tests))


def _as_typed(test: Mapping[str, Any]) -> tuple[str, str, list[str | None]]:
    """A form sends `42` back as `"42"`, which is no change."""
    return test["attribute"], test["op"], list(map(as_text, operands(test)))


def _winner_for(before: Experiment | None, after: Experiment, chosen: str | None) -> str | None:
    if not _has_choice(after):
        return None
    if not before or not _has_choice(before):
        return chosen or "audience"
    stands = before.winner_for or "everyone"
    return before.winner_for if chosen in (None, stands) else chosen


def _has_choice(experiment: Experiment) -> bool:
    return experiment.winner is not None and bool(experiment.targeting or experiment.holdout)
