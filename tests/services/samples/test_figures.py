"""A whole group's figures come from counters, by phase, and are never shown doubled."""

import math
from contextlib import closing

import pytest

from assign.audit import Estimate
from assign.services.reviews import reports, reviews
from assign.services.samples.draws import draw_samples
from assign.services.samples.estimates import EstimateQuery, estimate_groups, estimate_live
from assign.services.samples.live_samples import DayRange
from tests.support.clocks import StoreClock
from tests.support.events import backfill, live, samplers
from tests.support.stores import Store

KINDS = ("uniform", "weighted", "recent", "users")


@pytest.fixture
def clock(monkeypatch):
    return StoreClock(monkeypatch)


@pytest.fixture
def store(tmp_path, database_url, clock):
    with closing(Store(tmp_path / "data", database_url)) as opened:
        opened.create(samplers=samplers(30))
        yield opened


def exactly(number):
    return Estimate(number, number, number)


def control(samples, **query):
    return estimate_groups(samples, EstimateQuery(**query)).groups["control"]


def test_a_whole_group_is_exact_and_a_subset_is_estimated(store):
    events = backfill("checkout", 900)
    store.send(events[:400])
    store.send(events[300:])
    values = [event["value"] or 0 for event in events if event["group"] == "control"]
    for kind in KINDS:
        manifest = store.draw(kind, size=10)
        for samples in (store.sample(kind), draw_samples(store.database, manifest.id)):
            whole, part = control(samples), control(samples, name="view")
            assert (whole.count, whole.total) == (exactly(len(values)), exactly(math.fsum(values)))
            assert part.count.low < part.count.high
    reviews.close_review(store.database, "test", manifest.id)
    group = reports.read_report(store.database, manifest.id).results.groups["control"]
    assert (group.received, group.total) == (len(values), math.fsum(values))


@pytest.mark.parametrize(("usual", "median"), [(0, 0), (None, 50)])
def test_zeros_count_in_a_weighted_median_and_missing_values_do_not(store, clock, usual, median):
    events = live(1_000, experiment="checkout", group="control", time=clock.at(0))
    store.send([event | {"value": 50 if n % 10 < 3 else usual} for n, event in enumerate(events)])
    frozen = draw_samples(store.database, store.draw("weighted").id)
    for samples in (store.sample("weighted"), frozen):
        found = control(samples, percentiles="50,90")
        assert [each.value for each in found.percentiles] == [median, 50]
        assert found.percentiles[0].high == median


def test_a_sampler_that_cannot_see_the_repeats_does_not_show_them_doubled(store, clock):
    """`weighted` has none of the old events, which lack a value, and `recent` none either."""
    about = {"experiment": "checkout", "group": "control"}
    old = live(900, "old", time=clock.at(-30 * 86_400), value=None, **about)
    store.send([*old, *live(100, "new", time=clock.at(0), **about)])
    clock.let_go(store.worker)
    store.send(old)
    [(count, total)] = {
        (found.count.value, found.total.value)
        for found in (control(store.sample(kind)) for kind in KINDS)
        if found.has_repeats and found.count.low < found.count.high
    }
    assert (count, total) == (pytest.approx(1_000, rel=0.3), 5_050)
    assert all(store.draw(kind, size=1).groups["control"].received == count for kind in KINDS)


def test_phases_are_given_apart_and_named_where_they_are_pooled(store, clock):
    about = {"experiment": "checkout", "group": "control"}
    store.send(live(100, "first", time=clock.at(0), value=1, **about))
    clock.seconds = 10
    weights = [{"key": "control", "weight": 9}, {"key": "other", "weight": 1}]
    store.change(groups=weights, confirm_moves=True)

    def estimates(**days):
        found = estimate_live(store.database, "checkout", "uniform", DayRange(**days), query)
        return found, found.groups["control"].total

    query = EstimateQuery()
    assert (estimates()[0].phases, estimates()[0].by_phase) == ([1], None)
    store.worker.config.refresh()
    store.send(live(200, "second", time=clock.at(20), value=7, **about))

    pooled, total = estimates()
    assert (pooled.phases, total) == ([1, 2], exactly(1_500))
    for phase, expected, groups in [(1, 100, {"treatment"}), (2, 1_400, {"other"})]:
        own, total = estimates(phase=phase)
        assert (own.phases, total) == ([phase], exactly(expected))
        assert pooled.by_phase[phase] == own.groups
        assert own.groups.keys() - {"control"} == groups
    assert [store.draw(phase=phase).phases for phase in (None, 2)] == [[1, 2], [2]]
