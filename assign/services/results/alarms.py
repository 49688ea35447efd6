"""Health's alarms, which take the verdicts out of results."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, TypeVar

from assign.services.results import wording
from assign.services.results.report import Alarm, Figures, MetricResults, Results, State
from assign.stats.srm import srm_test

SPLITS_KEPT = 4_096

StateT = TypeVar("StateT", bound=State)


def split_alarm(units: Mapping[str, int], shares: Mapping[str, float]) -> Alarm | None:
    groups = [*{**shares, **units}]
    pairs = tuple((units.get(key, 0), shares.get(key, 0)) for key in groups)
    return "uneven_split" if _is_uneven(pairs) else None


@lru_cache(SPLITS_KEPT)
def _is_uneven(counts_and_shares: tuple[tuple[int, float], ...]) -> bool:
    counts, shares = zip(*counts_and_shares, strict=True)
    return srm_test(counts, shares).alarm


def health_alarm(counters: Any, shares: Mapping[str, float]) -> Alarm | None:
    """`counters` are a phase's, or None if it has none yet."""
    if not counters:
        return None
    return "mismatches" if counters.mismatches else split_alarm(counters.users, shares)


def withheld(state: StateT, alarm: Alarm | None) -> StateT:
    if not alarm:
        return state
    update: dict[str, Any] = {"outcome": "alarm", "alarm": alarm, "sentence": wording.ALARMS[alarm]}
    update |= {"group": None, "days": None, "wins": [], "harms": [], "doubts": []}
    # A group that crashes also loses exposures, so an alarm must not switch `pause_on_harm` off.
    if guardrails := [each for each in state.harms if each.role == "guardrail"]:
        update["suspected_harms"] = guardrails
    if isinstance(state, Figures):
        update["metrics"] = _without_verdicts(state.metrics)
    if isinstance(state, Results):
        update["segments"] = [
            each.model_copy(update={"metrics": _without_verdicts(each.metrics)})
            for each in state.segments
        ]
    return state.model_copy(update=update)


def _without_verdicts(metrics: list[MetricResults]) -> list[MetricResults]:
    def without(metric: MetricResults) -> MetricResults:
        pairs = metric.comparisons.items()
        comparisons = {key: each.model_copy(update={"verdict": None}) for key, each in pairs}
        return metric.model_copy(update={"comparisons": comparisons})

    return list(map(without, metrics))
