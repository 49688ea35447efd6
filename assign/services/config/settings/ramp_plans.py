"""A ramp plan, such as "1% for a day, 10% for two, then 50%", and how far it has come.

Its place is the experiment's traffic: the next step is the first one above that. So a change by
hand and a step of the plan are the same kind of change.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from assign.errors import Invalid
from assign.services.config.settings.durations import duration_text, read_duration
from assign.services.fields import Model, Percent, Prose, Time, located

MAX_STEPS = 50
MAX_HOLD_SECONDS = 365 * 86_400
EXAMPLE = "1% for a day, 10% for two, then 50%"

_MAX_TEXT_LENGTH = 5_000
_NUMBERS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_COUNTS = {"a": 1, "an": 1} | {word: count for count, word in enumerate(_NUMBERS, 1)}
_STEP = re.compile(r"([0-9]+(?:\.[0-9]+)?) ?%(?: for ([0-9.]+|[a-z]+) ?([a-z]+)?)?")


class RampStep(Model):
    traffic: Percent
    hold_seconds: Annotated[int, Field(strict=True, ge=1, le=MAX_HOLD_SECONDS)] | None = None
    """How long it stays at this traffic. The last step has none."""


class RampProgress(Model):
    state: Literal["active", "halted", "finished"]
    since: Time
    """When it halted or finished, or else when the present hold began."""
    reason: Prose = ""
    """Why it is halted."""
    warnings: list[str] = Field(default_factory=list)
    """Those that it has halted for. Resuming accepts them for the rest of their phase."""


def read_plan(text: str) -> list[dict[str, Any]]:
    """A length with no unit has that of the step before."""
    if len(text) > _MAX_TEXT_LENGTH:
        raise Invalid(f"must have at most {_MAX_TEXT_LENGTH:,} characters")
    steps, unit = [], ""
    for part in re.split(r"[,;\n]|\b(?:and|then)\b", text.lower().strip().removesuffix(".")):
        if not (part := " ".join(part.split())):
            continue
        if not (found := _STEP.fullmatch(part)):
            raise Invalid(f"cannot read {part[:60]!r}; write it like {EXAMPLE}")
        traffic, count, unit = found[1], found[2], found[3] or unit
        hold = read_duration(f"{_COUNTS.get(count, count)} {unit}") if count else None
        steps.append({"traffic": float(traffic), "hold_seconds": hold})
    return steps


def plan_text(steps: Iterable[dict[str, Any]]) -> str:
    """Of steps in their JSON form. `read_plan` gives them back."""
    return ", ".join(
        f"{step['traffic']:g}% for {duration_text(step['hold_seconds'])}"
        if step["hold_seconds"]
        else f"then {step['traffic']:g}%"
        for step in steps
    )


def _from_text(plan: object, field: None) -> object:
    return read_plan(plan) if isinstance(plan, str) else [] if plan is None else plan


def _in_order(steps: list[RampStep]) -> list[RampStep]:
    if len(steps) == 1:
        raise ValueError(f"needs two or more steps, such as {EXAMPLE}")
    for step, following in pairwise(steps):
        if following.traffic <= step.traffic:
            raise ValueError(f"must rise, and {following.traffic:g}% follows {step.traffic:g}%")
        if not step.hold_seconds:
            raise ValueError(f"must say how long it stays at {step.traffic:g}%")
    if steps and steps[-1].hold_seconds:
        raise ValueError("stays at its last step, so that has no length; set an end time instead")
    return steps


RampPlan = Annotated[
    list[RampStep],
    Field(max_length=MAX_STEPS),
    AfterValidator(_in_order),
    BeforeValidator(located(_from_text), json_schema_input_type=list[RampStep] | str | None),
]


def next_step(plan: Sequence[RampStep], traffic: float) -> RampStep | None:
    return next((step for step in plan if step.traffic > traffic), None)


def hold_seconds(plan: Sequence[RampStep], traffic: float) -> int:
    """That of the last step reached. Below the first step there is nothing to wait for."""
    reached = [step for step in plan if step.traffic <= traffic]
    return (reached[-1].hold_seconds or 0) if reached else 0
