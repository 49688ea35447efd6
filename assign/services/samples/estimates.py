"""Counts, totals and percentiles for each group of a sample, or for a subset of its events."""

import math
from collections.abc import Callable
from datetime import date
from typing import Annotated, Any

from pydantic import Field

from assign.audit import Estimate, Sample, estimate_count, estimate_percentiles, estimate_total
from assign.audit.reservoirs.base import Json
from assign.engine.targeting import compile_targeting
from assign.errors import Invalid, Malformed
from assign.services.config.conditions import Condition
from assign.services.fields import Model, validate
from assign.services.json_input import read_json
from assign.services.samples.live_samples import Samples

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


class GroupEstimates(Model):
    received: int
    sampled: int
    """The sampled events in the subset, on which the figures rest."""
    erased: int
    """Sampled events, or users, that were erased. The figures are for everyone else."""
    count: Estimate | None
    total: Estimate | None
    """Of `value`. Null if no sampled event has one."""
    percentiles: list[Percentile]


class Estimates(Model):
    """`low` and `high` bound a 95% interval."""

    groups: dict[str, GroupEstimates]
    pruned_before: date | None
    """Set if retention has cut the range short: the figures cover no earlier day."""


class _Subset(Model):
    where: list[Condition]


def estimate_groups(samples: Samples, query: EstimateQuery) -> Estimates:
    where = _subset(query)
    percents = [float(percent) for percent in query.percentiles.split(",")]
    return Estimates(
        groups={key: _estimates(sample, where, percents) for key, sample in samples.groups.items()},
        pruned_before=samples.pruned_before,
    )


def _estimates(
    sample: Sample[Json], where: Callable[[Json], bool], percents: list[float]
) -> GroupEstimates:
    def value(event: Json) -> float | None:
        return event.get("value")

    values = estimate_percentiles(sample, value, percents, where) or []
    return GroupEstimates(
        received=sample.received,
        sampled=sum(where(event.item) for event in sample.events),
        erased=sample.erased,
        count=_writable(estimate_count(sample, where)),
        total=_writable(estimate_total(sample, value, where)),
        percentiles=[
            Percentile(percent=p, value=v) for p, v in zip(percents, values, strict=False)
        ],
    )


def _writable(estimate: Estimate | None) -> Estimate | None:
    """Values near the largest float can add up to more than JSON can hold."""
    return estimate if estimate and math.isfinite(estimate.high - estimate.low) else None


def _subset(query: EstimateQuery) -> Callable[[Json], bool]:
    try:
        conditions = read_json(query.where.encode(errors="surrogatepass"))
    except Malformed as error:
        raise Invalid(error.message, field="where") from error
    holds = compile_targeting(validate(_Subset, {"where": conditions}).where, "where")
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
