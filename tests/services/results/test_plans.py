from datetime import UTC, datetime, timedelta

import pytest

from assign.services.config import experiments, metrics
from assign.services.config.settings.experiment_settings import (
    ExperimentChange,
    NewExperiment,
    Restart,
)
from assign.services.results.plans import phase_plan
from assign.stats.plan import Plan
from tests.support.servers import HALVES

START, END, LATER = (datetime.now(UTC) + timedelta(days=days) for days in (1, 7, 8))


class Shop:
    def __init__(self, database):
        self.database = database
        for key in ("orders", "revenue", "errors", "clicks"):
            new = metrics.NewMetric(key=key, kind="count", event=key)
            metrics.create_metric(database, "ann", new)
        ratio = {"kind": "ratio", "numerator": "revenue", "denominator": "orders"}
        metrics.create_metric(database, "ann", metrics.NewMetric(key="basket", **ratio))

    def create(self, **settings):
        new = NewExperiment(**{"key": "shop", "groups": HALVES, "status": "running"} | settings)
        self.record = experiments.create_experiment(self.database, "ann", new)

    def change(self, **settings):
        change = ExperimentChange(revision=self.record.revision, confirm_moves=True, **settings)
        self.record = experiments.change_experiment(self.database, "bob", "shop", change)

    def redefine(self, key, **settings):
        revision = metrics.get_metric(self.database, key).revision
        change = metrics.MetricChange(revision=revision, **settings)
        metrics.change_metric(self.database, "cy", key, change)

    def plan(self, now=None, phase=None):
        with self.database.read() as connection:
            now, phase = now or datetime.now(UTC), phase or self.record.phase
            return phase_plan(connection, self.record, phase, now)


@pytest.fixture
def shop(database):
    return Shop(database)


def roles(**by_key):
    return [{"key": key, "role": role} for key, role in by_key.items()]


def test_only_changes_after_the_start_that_bear_on_the_verdict_are_listed(shop):
    shop.create(status="draft", metrics=roles(orders="goal"), end_at=LATER)
    shop.change(metrics=roles(basket="goal", errors="guardrail"), end_at=END)
    shop.redefine("revenue", cap_value=9)
    assert shop.plan().began_at is None
    shop.change(status="running", planned_units=500)
    began_at = shop.record.updated_at
    shop.change(name="Shop", metrics=roles(basket="goal", errors="guardrail", clicks="secondary"))
    shop.redefine("basket", name="Basket")
    shop.redefine("clicks", event="tap")
    found = shop.plan()
    assert (found.began_at, found.changes) == (began_at, [])
    assert found.plan == Plan(500, goals=1, guardrails=1, treatments=1, has_planned_end=True)

    shop.change(metrics=roles(basket="goal"), planned_units=900, control="treatment")
    shop.redefine("revenue", cap_value=5)
    found = shop.plan()
    assert [(c.actor, c.metric, c.field, c.before, c.after) for c in found.changes] == [
        ("bob", None, "planned_units", 500, 900),
        ("bob", None, "control", "control", "treatment"),
        ("bob", "errors", "role", "guardrail", None),
        ("cy", "revenue", "cap_value", 9, 5),
    ]
    assert (found.control, found.treatments) == ("treatment", ["control"])


def test_the_ordinary_test_is_for_a_phase_that_ran_until_its_unmoved_end(shop):
    def ending(now, phase=None):
        plan = shop.plan(now, phase).plan
        return plan.has_planned_end, plan.is_at_end

    shop.create(end_at=END)
    assert (ending(START), ending(LATER)) == ((True, False), (True, True))
    shop.change(status="paused")
    assert ending(LATER) == (True, False)
    shop.change(status="running", end_at=LATER)
    shop.change(end_at=END)
    assert ending(LATER) == (False, False)

    restart = Restart(revision=shop.record.revision)
    shop.record = experiments.restart_experiment(shop.database, "bob", "shop", restart)
    assert ending(LATER) == (True, True)
    shop.change(groups=[{"key": "new", "weight": 1}, *HALVES], end_at=None)
    assert (ending(LATER), ending(LATER, phase=2)) == ((False, False), (True, False))
    assert (shop.plan().control, shop.plan(phase=2).control) == ("new", "control")
    shop.change(end_at=END)
    assert ending(LATER) == (False, False)


def test_a_scheduled_experiment_can_be_changed_until_it_starts(shop):
    shop.create(start_at=START)
    shop.change(end_at=END, metrics=roles(orders="goal"))
    assert shop.plan().began_at is None
    found = shop.plan(LATER)
    assert (found.began_at, found.changes, found.plan.is_at_end) == (START, [], True)
