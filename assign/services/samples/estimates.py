"""Counts, totals and percentiles for each group of a sample, or for a subset of its events."""

import math
from collections.abc import Callable
from datetime import date
from typing import Annotated, Any

from pydantic import Field

from assign.audit import Estimate, Sample, estimate_count, estimate_total, percentile_intervals
from assign.audit.events.sampler_scope import SamplerScope
from assign.audit.reservoirs.base import Json
from assign.engine.targeting import compile_targeting
from assign.errors import Invalid, Malformed
from assign.services.config.settings.conditions import Condition
from assign.services.fields import Model, validate
from assign.services.json_input import read_json
from assign.services.samples.answers import Samples
from assign.services.samples.live_samples import DayRange, read_samples
from assign.store.database import Database

_PERCENT = r"(100|[0-9]{1,2}(\.[0-9]{1,6})?)"


class EstimateQuery(Model):
    name: str | None = None
    """Only events with this name."""
    where: str = "[]"
    """A JSON list of conditions, as in targeting, on `name`, `value`, `user_id`,
    `attributes.country` or `payload.cart.size`. A bare name is an attribute's."""
    percentiles: Annotated[str, Field(pattern=f"^{_PERCENT}(,{_PERCENT}){{0,100}}$")] = "50,90,99"


class Percentile(Model):
    percent: float
    value: float
    low: float | None
    high: float | None
    """Either is null where the sample is too small to set that bound."""


class GroupEstimates(Model):
    received: int
    sampled: int
    """The sampled events in the subset, on which the estimates rest."""
    erased: int
    """Sampled events, or users, that were erased. Counters include them, and estimates do not."""
    has_repeats: bool
    """Events came again after their hold, so even the whole group's figures are estimates."""
    count: Estimate | None
    total: Estimate | None
    """Of `value`. Null if it must be estimated and no sampled event has one."""
    percentiles: list[Percentile]
    """Of the events that have a value. Empty if none is sampled, or if zeros that a `weighted`
    sample cannot see could move them."""


class Estimates(Model):
    """`low` and `high` bound a 95% interval. For a whole group's count and total they are equal."""

    phase: int | None
    """The one that was asked for."""
    phases: list[int] | None
    """Those whose events `groups` covers. Null for a draw that 0.1.0 froze."""
    groups: dict[str, GroupEstimates]
    by_phase: dict[int, dict[str, GroupEstimates]] | None = None
    """For a live sample that covers several phases. Compare the groups here, as users may have
    changed group between phases."""
    pruned_before: date | None
    """Set if retention has cut the range short: the figures cover no earlier day."""


class _Subset(Model):
    where: list[Condition]


def estimate_live(
    database: Database, key: str, sampler: str, days: DayRange, query: EstimateQuery
) -> Estimates:
    found = estimate_groups(read_samples(database, key, sampler, days), query)
    if len(phases := found.phases or []) < 2:
        return found
    by_phase = {}
    for phase in phases:
        samples = read_samples(database, key, sampler, days.model_copy(update={"phase": phase}))
        by_phase[phase] = estimate_groups(samples, query).groups
    return found.model_copy(update={"by_phase": by_phase})


def estimate_groups(samples: Samples, query: EstimateQuery) -> Estimates:
    where = _subset(query, samples.sampler)
    percents = [float(percent) for percent in query.percentiles.split(",")]
    return Estimates(
        phase=samples.phase,
        phases=samples.phases,
        groups={key: _estimates(sample, where, percents) for key, sample in samples.groups.items()},
        pruned_before=samples.pruned_before,
    )


def _estimates(
    sample: Sample[Json], where: Callable[[Json], bool] | None, percents: list[float]
) -> GroupEstimates:
    def value(event: Json) -> float | None:
        return event.get("value")

    count = estimate_count(sample, where)
    total = estimate_total(sample, value, where, whole=sample.total)
    # 0.1.0 kept no such counters, and its `received` took repeats in other batches for new events.
    if where is None and sample.valued is not None:
        count = _counted(sample.received, count, sample.has_repeats)
        if sample.total is not None:
            total = _counted(sample.total, total, sample.has_repeats)
    found = percentile_intervals(sample, value, percents, where) or []
    return GroupEstimates(
        received=sample.received,
        sampled=sum(where is None or where(event.item) for event in sample.events),
        erased=sample.erased,
        has_repeats=sample.has_repeats,
        count=_writable(count),
        total=_writable(total),
        percentiles=[
            Percentile(percent=percent, value=e.value, low=_bound(e.low), high=_bound(e.high))
            for percent, e in zip(percents, found, strict=False)
        ],
    )


def _counted(counter: float, estimate: Estimate | None, has_repeats: bool) -> Estimate:
    return Estimate(counter, counter, counter).widened(estimate if has_repeats else None)


def _bound(end: float) -> float | None:
    return end if math.isfinite(end) else None


def _writable(estimate: Estimate | None) -> Estimate | None:
    """Values near the largest float can add up to more than JSON can hold."""
    return estimate if estimate and math.isfinite(estimate.high - estimate.low) else None


def _subset(query: EstimateQuery, scope: SamplerScope) -> Callable[[Json], bool] | None:
    """None for all that the sampler covers."""
    try:
        conditions = read_json(query.where.encode(errors="surrogatepass"))
    except Malformed as error:
        raise Invalid(error.message, field="where") from error
    holds = compile_targeting(validate(_Subset, {"where": conditions}).where, "where")
    if not conditions and (query.name is None or scope.event_names == [query.name]):
        return None
    return lambda event: (
        query.name in (None, event.get("name"))
        and (not conditions or holds(event.get("attributes", {}) | _flattened(event)))
    )


def _flattened(members: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat = {}
    for name, member in members.items():
        flat[prefix + name] = member
        if isinstance(member, dict):
            flat |= _flattened(member, f"{prefix}{name}.")
    return flat
