"""What batches of events and of exposures share: a bad item is rejected, and the rest go on."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from assign.audit.events import DAY_SECONDS, MAX_BATCH, Event, future_time
from assign.audit.manifest import day_date
from assign.errors import AssignError, Invalid, TooLarge
from assign.services.audit.timelines import Audited
from assign.services.fields import Model
from assign.services.json_input import parse_json

T = TypeVar("T")


class Rejection(Model):
    index: int
    code: str
    message: str


class Receipt(Model):
    """It never tells whether an event was sampled."""

    accepted: int
    rejected: list[Rejection]

    @classmethod
    def of(cls, count: int, errors: Mapping[int, AssignError]) -> "Receipt":
        rejected = [
            Rejection(index=index, code=error.code, message=str(error))
            for index, error in sorted(errors.items())
        ]
        return cls(accepted=count - len(rejected), rejected=rejected)


def batch_items(body: bytes, field: str) -> list[object]:
    document = parse_json(body)
    if not isinstance(document, dict) or not isinstance(items := document.get(field), list):
        raise Invalid(f'send an object like {{"{field}": [...]}}', field=field)
    if unknown := document.keys() - {field}:
        raise Invalid(f"unknown field {min(unknown)[:60]!r}")
    if len(items) > MAX_BATCH:
        raise TooLarge(f"a batch may have at most {MAX_BATCH:,} {field}, not {len(items):,}")
    return items


def read_each(
    items: Sequence[object], read: Callable[[object], T]
) -> tuple[dict[int, T], dict[int, AssignError]]:
    """The good items and the errors, by index."""
    good: dict[int, T] = {}
    errors: dict[int, AssignError] = {}
    for index, item in enumerate(items):
        try:
            good[index] = read(item)
        except Invalid as error:
            errors[index] = error
    return good, errors


def expired(events: Mapping[int, Event], first_day: int) -> dict[int, AssignError]:
    """Filing these would bring a pruned day back, as a sample of its latecomers alone."""
    if not first_day:
        return {}
    start = first_day * DAY_SECONDS
    problem = f"is before {day_date(first_day)}, and retention has deleted those days' samples"
    error = Invalid(problem, field="time", code="too_old")
    return {index: error for index, event in events.items() if event.time < start}


def refusals(
    events: Mapping[int, Event], audited: Mapping[str, Audited], latest: float
) -> dict[int, AssignError]:
    """The reasons that depend on the clock or the config, and so may pass."""
    errors: dict[int, AssignError] = {}
    for index, (_, _, time, _, _, key, group, _, _, _) in events.items():
        if time > latest:
            errors[index] = future_time()
        elif key is None:
            continue
        elif key not in audited:
            problem = f"no experiment {key!r}"
            errors[index] = Invalid(problem, field="experiment", code="unknown_experiment")
        elif group is not None and group not in audited[key].timeline.groups:
            problem = f"{key!r} has never had a group {group!r}"
            errors[index] = Invalid(problem, field="group", code="unknown_group")
    return errors
