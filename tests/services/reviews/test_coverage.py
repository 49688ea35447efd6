"""A review that stops halfway, repeated with many seeds on traffic whose true rates are known."""

import math
import random
from functools import cache
from statistics import fmean
from typing import NamedTuple

import pytest

from assign.audit import KeyedReservoir, Sampler, UserReservoir, difference
from assign.stats.review_rates import Reviewed

RUNS, EVENTS, DRAWN, REVIEWED, HALF_LIFE = 200, 1_500, 100, 50, 150
# A 95% interval covers less often than this in about one test of 200 runs in a thousand.
LEAST_COVERAGE = 0.9


class Event(NamedTuple):
    id: str
    user_id: str
    value: float
    time: int
    verdict: str | None


@cache
def traffic(kind, risk):
    """Problems are likelier in large events, recent events and busy users. A tenth is skipped."""
    rng, events = random.Random(f"{kind}{risk}"), []
    of_user = {}
    for time in range(EVENTS):
        value = rng.lognormvariate(3, 1) * rng.choice((1, 1, 1, -1))
        user = rng.randrange(20) if rng.random() < 0.6 else rng.randrange(20, 400)
        is_risky = {"recent": time > EVENTS - 2 * HALF_LIFE, "users": user < 20}.get(
            kind, abs(value) > 50
        )
        verdict = "bad" if rng.random() < risk * (4 if is_risky else 1) else "good"
        verdict = None if rng.random() < 0.1 else verdict
        if kind == "users":
            verdict = of_user.setdefault(user, verdict)
        events.append(Event(f"e{time}", f"u{user}", value, time, verdict))
    return events


def truth(kind, measure, risk):
    events = [event for event in traffic(kind, risk) if event.verdict]
    if kind == "users":
        events = list({event.user_id: event for event in events}.values())
    weight = {
        "count": lambda event: 1,
        "value": lambda event: abs(event.value),
        "recency": lambda event: 2 ** (event.time / HALF_LIFE),
    }[measure]
    return sum(weight(e) for e in events if e.verdict == "bad") / sum(map(weight, events))


@cache
def draws(kind, risk):
    events, found = traffic(kind, risk), []
    ids, user_ids, values, times, _ = map(list, zip(*events, strict=True))
    columns = {"users": {"user_ids": user_ids}, "weighted": {"values": values}}
    columns["recent"] = {"times": times}
    for run in range(RUNS):
        seed = f"{random.Random(f'{run} {risk}').getrandbits(128):032x}"
        sampler = Sampler(kind, DRAWN, seed, HALF_LIFE if kind == "recent" else None)
        reservoir = (UserReservoir if kind == "users" else KeyedReservoir)(sampler)
        reservoir.add(ids, events, **columns.get(kind, {}))
        found.append(reservoir.sample())
    return found


def outcomes(sample, count=REVIEWED):
    settled = {e.unit: (e.item.verdict,) if e.item.verdict else () for e in sample.events}
    return dict(list(settled.items())[:count])


@cache
def rates(kind, measure, risk):
    parts = (Reviewed.of(each, outcomes(each)) for each in draws(kind, risk))
    return [part.rate("bad", measure).estimate for part in parts]


def coverage(estimates, true):
    return fmean(estimate.low <= true <= estimate.high for estimate in estimates)


@pytest.mark.parametrize(
    ("kind", "measure", "risk"),
    [
        ("uniform", "count", 0.15),
        ("uniform", "count", 0.01),
        ("weighted", "value", 0.15),
        ("weighted", "value", 0.01),
        ("weighted", "count", 0.15),
        ("recent", "recency", 0.15),
        ("recent", "count", 0.15),
        ("users", "count", 0.15),
    ],
)
def test_intervals_cover_the_true_rate(kind, measure, risk):
    assert coverage(rates(kind, measure, risk), truth(kind, measure, risk)) >= LEAST_COVERAGE


@pytest.mark.parametrize(
    ("kind", "measure"),
    [("uniform", "count"), ("weighted", "value"), ("recent", "recency"), ("users", "count")],
)
def test_a_kinds_own_measure_is_centred_and_its_interval_is_of_use(kind, measure):
    found = rates(kind, measure, 0.15)
    assert fmean(rate.value for rate in found) == pytest.approx(
        truth(kind, measure, 0.15), abs=0.02
    )
    assert fmean(rate.high - rate.low for rate in found) < 0.35


@pytest.mark.parametrize(("kind", "measure"), [("uniform", "count"), ("weighted", "value")])
def test_intervals_cover_the_true_difference(kind, measure):
    found = map(difference, rates(kind, measure, 0.15), rates(kind, measure, 0.01))
    true = truth(kind, measure, 0.15) - truth(kind, measure, 0.01)
    assert coverage(found, true) >= LEAST_COVERAGE


@pytest.mark.parametrize(("kind", "risk"), [("uniform", 0.01), ("weighted", 0.15), ("users", 0.15)])
def test_the_plain_share_of_events_with_a_normal_interval_would_fail(kind, risk):
    covered = []
    for sample in draws(kind, risk):
        judged = [e.item.verdict == "bad" for e in sample.first(REVIEWED).events if e.item.verdict]
        share = fmean(judged)
        margin = 1.96 * math.sqrt(share * (1 - share) / len(judged))
        covered.append(abs(share - truth(kind, "count", risk)) <= margin)
    assert fmean(covered) < LEAST_COVERAGE


def test_what_follows_a_gap_is_left_out_and_the_gaps_rank_is_the_threshold():
    sample = draws("weighted", 0.15)[0]
    given = outcomes(sample)
    del given[sample.events[20].unit]
    part = Reviewed.of(sample, given).sample
    assert [event.id for event in part.events] == [event.id for event in sample.events[:20]]
    assert part.threshold == sample.events[20].rank
    assert Reviewed.of(sample, {}).rate("bad", "value") is None
