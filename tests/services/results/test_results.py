"""What results say of a store's data, and what becomes of them over time."""

import itertools
import random
import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest
from sqlalchemy import event

from assign.errors import Conflict, Invalid, NotFound
from assign.services.config import holdouts
from assign.services.config.experiments import restart_experiment
from assign.services.config.metrics import MetricChange, change_metric
from assign.services.config.settings.experiment_settings import Restart
from assign.services.data.erasures import NewErasure, erase_user
from assign.services.data.retention import Pruner
from assign.services.results import metric_data, reading, refresher
from assign.services.results.job_process import JobProcess
from assign.services.results.report import FreshQuery, ResultsQuery
from assign.store.ingest.progress import progress
from tests.support.events import LONG_AGO, moment
from tests.support.stores import contents

DAY = 86_400
GOAL = [{"key": "paid"}]


def start(store, kind="sum", metric=None, **settings):
    store.create_metric("paid", kind, **metric or {})
    return store.create(**{"metrics": GOAL, "assigned_elsewhere": True} | settings)


def expose(store, users, time, group=None, **more):
    """Even numbers are in the control."""
    about = {"experiment": "checkout", "time": time} | more
    sides = ("control", "treatment")
    store.report([about | {"user_id": f"u{n}", "group": group or sides[n % 2]} for n in users])


def pay(store, users, time, value=1, id="", **more):
    about = {"name": "paid", "time": time, "value": value} | more
    return store.send([about | {"id": f"{id}{n}", "user_id": f"u{n}"} for n in users])


def totals(results):
    return [group.total for group in results.metrics[0].groups.values()]


def prune(store, **days):
    return Pruner(store.database, store.settings.model_copy(update=days)).prune("test")


def test_a_win_is_said_plainly_and_a_stop_keeps_it(store, clock):
    experiment = start(store, "conversion", {"name": "Paying"}, planned_units=1_000)
    assert store.results().sentence == "No users have been exposed yet."
    expose(store, range(1_000), clock.at(0))
    assert reading.read_states(store.database, [experiment])["checkout"].outcome == "pending"
    assert reading.read_results(store.worker, "checkout", ResultsQuery(), wait=False).as_of is None
    pay(store, [*range(0, 200, 2), *range(1, 400, 2)], clock.at(0))
    clock.seconds = 10
    won = store.results(fresh=False)
    assert won.sentence.startswith("Ship it: treatment raises Paying by 100.00% (from +45.")
    [win] = reading.read_states(store.database, [experiment])["checkout"].wins
    assert (win.metric, win.group, win.lift) == ("paid", "treatment", pytest.approx(1))

    clock.seconds = 20
    store.change(status="stopped")
    pay(store, range(200, 400, 2), clock.at(19), id="late")
    pay(store, range(400, 1_000), clock.at(20), id="after")
    expose(store, [0, 1_000], clock.at(20), "treatment")
    assert store.results(fresh=False).is_stale
    later = store.results()
    assert (totals(later), later.outcome, later.is_stale) == ([200, 200], "no_effect", False)
    assert later.notes == ["1 user was first exposed after the end, and is left out."]
    assert (later.decision.figures.metrics, later.decision.figures.group) == (
        won.metrics,
        "treatment",
    )
    store.change(status="running")
    assert store.results().decision is None


@pytest.mark.parametrize("stored", ["none", "stale", "lacking a spool's exposure"])
def test_a_stop_ends_up_with_all_that_came_before_it(store, clock, stored):
    start(store)
    expose(store, range(3), clock.at(0))
    if stored == "stale":
        store.results()
    pay(store, range(3), clock.at(0))
    if stored.startswith("lacking"):
        store.results()
    clock.seconds = 10
    store.change(status="stopped")
    if stored.startswith("lacking"):
        expose(store, [3], clock.at(0))
        store.results()
    kept = store.results(fresh=False).decision.figures
    assert (totals(kept), kept.units["treatment"]) == ([2, 1], 1 + stored.startswith("lacking"))
    pay(store, range(3), clock.at(1), id="late")
    later = store.results()
    assert (totals(later), later.decision.figures) == ([4, 2], kept)


def test_a_stop_is_settled_without_anyone_asking(sqlite_store, clock, monkeypatch):
    store = sqlite_store
    monkeypatch.setattr(JobProcess, "run", lambda _, job, *given, **__: job(store.database, *given))
    monkeypatch.setattr(refresher, "REST_FACTOR", 0)
    start(store)
    expose(store, range(3), clock.at(0))
    pay(store, range(3), clock.at(0))
    clock.seconds = 10
    store.change(status="stopped")
    store.worker.config.refresh()
    store.worker.results.refresh()
    pay(store, range(3), clock.at(1), id="late")
    assert totals(store.results().decision.figures) == [2, 1]


def test_erasure_reaches_a_filter_that_results_quote(store, clock):
    user = "zoë-4711"
    start(
        store,
        metric={"filters": [{"attribute": "shop", "op": "not_in", "value": [user]}]},
        unit="shop",
    )
    expose(store, [0], clock.at(0), attributes={"shop": "other"})
    clock.seconds = 10
    change_metric(store.database, "test", "paid", MetricChange(revision=1, filters=[]))
    store.change(status="stopped")
    assert user in store.results().decision.model_dump_json()
    erase_user(store.worker, "test", NewErasure(user_id=user, unit="shop"))
    after = store.results(fresh=False)
    assert [change.field for change in after.decision.figures.plan.changes] == ["filters"]
    assert user not in after.model_dump_json()


@pytest.mark.parametrize("lift", [0, 0.5])
def test_an_earlier_phase_does_not_bend_cuped(sqlite_store, clock, lift):
    """Users keep their groups, and with them whatever effect those had before."""
    store, random_ = sqlite_store, random.Random(5)
    start(store, planned_units=400)
    habits = [random_.uniform(5, 15) for _ in range(400)]
    sides = ("control", "treatment")

    def spend(day, effect, group_of):
        about = {"name": "paid", "experiment": "checkout", "time": clock.at(day * DAY)}
        store.send(
            [
                about
                | {"id": f"{day}-{n}", "user_id": f"u{n}", "group": sides[group_of(n)]}
                | {"value": (habit + random_.random()) * (1 + effect * (n % 2))}
                for n, habit in enumerate(habits)
            ]
        )

    spend(-1, 0, lambda n: n % 10 == 0)
    for day in (0, 2):
        clock.seconds = day * DAY
        if day:
            restart_experiment(store.database, "test", "checkout", Restart(revision=1))
        expose(store, range(400), clock.at(day * DAY))
        spend(day, lift, lambda n: n % 2)
    [metric] = store.results().metrics
    assert metric.comparisons["treatment"].lift == pytest.approx(lift, abs=0.02)
    assert metric.cuped_gain > 0.9


def test_an_alarm_takes_every_verdict_away_before_anything_is_computed(sqlite_store):
    store = sqlite_store
    experiment = start(store, "conversion", segments=["plan"])
    expose(store, range(1_000), moment(-5))
    pay(store, [*range(0, 100, 2), *range(1, 800, 2)], moment())
    assert store.results().outcome == "ship"
    expose(store, range(1_000, 1_500), moment(), "control")
    found = store.results(fresh=False, by="plan")
    assert (found.outcome, found.alarm, found.wins) == ("alarm", "uneven_split", [])
    assert found.sentence == reading.read_states(store.database, [experiment])["checkout"].sentence
    for metric in (found.metrics[0], found.segments[0].metrics[0]):
        assert metric.comparisons["treatment"].verdict is None


def test_windows_close_with_no_new_data_and_an_end_cuts_the_rest_short(sqlite_store, clock):
    store = sqlite_store
    start(store, metric={"window_seconds": 2 * DAY}, end_at=clock.at(3 * DAY))
    expose(store, range(4), clock.at(0))
    expose(store, range(4, 10), clock.at(2 * DAY))
    pay(store, range(10), clock.at(2 * DAY - 1))
    for seconds, closed, note in (
        (2 * DAY - 1, 0, "paid leaves out 10 users whose window is still open."),
        (2 * DAY, 2, "paid leaves out 6 users whose window is still open."),
        (9 * DAY, 2, "paid leaves out 6 users whose window was cut short by the end."),
    ):
        clock.seconds = seconds
        found = store.results()
        control = found.metrics[0].groups["control"]
        assert (control.units, control.open_windows, control.total) == (closed, 5 - closed, closed)
        assert note in found.notes


def test_it_says_when_a_files_events_stop_before_the_windows_do(sqlite_store, clock):
    start(sqlite_store, metric={"window_seconds": 7 * DAY})
    expose(sqlite_store, range(4), clock.at(0))
    clock.seconds = 30 * DAY
    for day, notes in ((2, 1), (6, 0)):
        pay(sqlite_store, range(4), clock.at(day * DAY), id=f"{day}-")
        found = sqlite_store.results().notes
        assert (
            sum("event is later than 8 May 2024" in note for note in found) == notes == len(found)
        )


def test_an_id_counts_once_in_any_order(store):
    start(store)
    store.create("other", metrics=GOAL, assigned_elsewhere=True)
    copies = [
        {"experiment": "other", "value": 7},
        {"experiment": "checkout", "value": None},
        {"experiment": "checkout", "value": 5},
        {"experiment": "checkout", "value": 9, "time": moment(-1)},
    ]
    orders, time = list(itertools.permutations(copies)), moment(-5)
    for key in ("checkout", "other"):
        expose(store, range(len(orders) + 1), time, "control", experiment=key)
    for turn in (*range(4), 0):
        shared = {"name": "paid", "time": time}
        store.send([shared | {"id": n, "user_id": f"u{n}"} | o[turn] for n, o in enumerate(orders)])
    assert [totals(store.results(key))[0] for key in ("checkout", "other")] == [5 * 24, 7 * 24]
    pay(store, range(24), time, 2)
    store.send([{"id": "0", "user_id": "u24", "name": "paid", "time": time, "value": 1e9}])
    assert [totals(store.results(key))[0] for key in ("checkout", "other")] == [2 * 24, 2 * 24]


def test_a_new_metric_takes_what_is_held_and_a_load_fills_in_the_rest(sqlite_store, clock):
    store = sqlite_store
    store.create(assigned_elsewhere=True)
    expose(store, range(4), clock.at(0))
    pay(store, range(4), clock.at(1), 10, payload="private")
    clock.let_go(store.worker)
    pay(store, range(4), clock.at(1_999), id="held")
    assert metric_data.seen_events(store.database)["paid"].first_kept is None
    store.create_metric("paid", "sum")
    store.change(metrics=GOAL)
    found = store.results()
    assert totals(found) == [2, 2]
    assert any("kept only from 6 May 2024" in note for note in found.notes)
    assert [change.metric for change in found.plan.changes] == ["paid"]

    prune(store, keep_samples_days=30)
    for _ in range(2):
        assert not pay(store, range(4), clock.at(1), 10, payload="private").rejected
    assert pay(store, [0], clock.at(1), name="unread").rejected[0].code == "too_old"
    assert (totals(found := store.results()), found.notes) == ([22, 22], [])
    assert "private" not in str(contents(store.database))


def test_results_say_that_events_from_before_an_upgrade_are_missing(sqlite_store, clock):
    store = sqlite_store
    start(store)
    expose(store, range(4), clock.at(0))
    clock.seconds = 3 * DAY
    pay(store, range(4), clock.at(2 * DAY))
    assert store.results().notes == []
    with store.database.write() as connection:  # As the migration leaves it.
        connection.execute(progress.update().values(legacy_newest=clock.START.timestamp() + DAY))
    pay(store, range(4), clock.at(2 * DAY), id="more")
    assert "kept only from 8 May 2024" in store.results().notes[0]
    pay(store, range(4), clock.at(1), id="loaded")
    assert store.results().notes == []


def test_results_count_the_events_that_samples_count(sqlite_store, clock):
    store = sqlite_store
    start(store, "count", unit="device", samplers=[{"key": "all", "kind": "uniform", "size": 5}])
    random_, exposures, events = random.Random(3), [], []
    for seconds, status in ((10.25, "stopped"), (15.5, "running"), (30.75, None), (50, "stopped")):
        clock.seconds = seconds
        if status:
            revision = store.change(status=status).revision
        else:
            restart_experiment(store.database, "test", "checkout", Restart(revision=revision))
    for n in range(3_000):
        device = random_.randrange(60)
        about = {
            "user_id": f"u{random_.randrange(40)}",
            "time": clock.at(random_.randrange(220) / 4),
        }
        seen = {"attributes": {"device": device}}
        if n < 150:
            group = ("control", "treatment")[device % 2]
            exposures.append(about | seen | {"experiment": "checkout", "group": group})
        else:
            only_in = random_.choice([{}, {}, {"only_in": ["checkout"]}, {"only_in": ["check"]}])
            events.append(
                about | random_.choice([{}, {}, seen]) | only_in | {"id": n, "name": "paid"}
            )
    clock.seconds = 60
    store.send(events)
    store.report(exposures)
    clock.let_go(store.worker)
    for phase in (1, 2):
        sampled = [group.received for group in store.sample("all", phase=phase).groups.values()]
        assert totals(store.results(phase=phase)) == sampled
        assert min(sampled) > 100
    with pytest.raises(NotFound, match="no phase 3"):
        store.results(phase=3)


def test_notes_segments_and_the_lift_over_time(sqlite_store, clock):
    store = sqlite_store
    start(store, segments=["city"])
    for n in range(60):
        expose(store, [2 * n, 2 * n + 1], clock.at(n % 2 * DAY), attributes={"city": f"c{n}"})
    expose(store, range(120, 124), clock.at(0))
    expose(store, [123], clock.at(0), "control")
    for id, time in (("", clock.at(DAY)), ("before", clock.at(-DAY))):
        pay(store, range(120), time, 10, id)
        pay(store, [1], time, 990, f"huge{id}")
    clock.seconds = 2 * DAY
    found = store.results(by="city")
    assert found.notes[:2] == [
        "1 user was in more than one group, and is left out.",
        "One user holds 63% of paid in treatment: 1,000 of 1,590. A cap would limit its weight.",
    ]
    assert found.notes[2].startswith("CUPED removed 100% of the variance of paid")
    sizes = {segment.value: segment.units for segment in found.segments}
    assert (len(sizes), sizes["(other)"], sizes["(none)"], sizes["c0"]) == (51, 22, 3, 2)
    assert all(segment.metrics[0].is_exploratory for segment in found.segments)
    first, last = found.metrics[0].over_time
    assert (first.day, first.units, last.units) == (clock.START.date(), 63, 123)
    assert last.comparisons["treatment"].high == found.metrics[0].comparisons["treatment"].high
    with pytest.raises(Invalid, match="'town' is not among the experiment's segments: city"):
        store.results(by="town")


def test_absurd_values_stop_nothing(store):
    start(store)
    expose(store, range(40), moment(-5))
    for id, value in enumerate([1.7e308, 1e-300, -1e200]):
        pay(store, range(id, 40, 3), moment(), value, f"{id}-")
    assert store.results().metrics[0].groups["control"].largest == 1e100


def test_a_holdout_compares_its_members_on_its_experiments_metrics(store):
    holdouts.create_holdout(store.database, "test", holdouts.NewHoldout(key="all", traffic=50))
    start(store, assigned_elsewhere=False, holdout="all")
    store.create("other", holdout="all", metrics=[{"key": "paid", "role": "secondary"}])
    member, sides = {"holdout": "all", "time": moment(-5)}, ("held_out", "included")
    store.report([member | {"user_id": f"u{n}", "group": sides[n % 2]} for n in range(2_000)])
    pay(store, range(0, 400, 2), moment())
    for key in ("checkout", "other"):
        pay(store, range(1, 1_200, 2), moment(), experiment=key)
    found = reading.read_holdout_results(store.worker, "all", FreshQuery())
    assert (found.control, totals(found), found.metrics[0].role) == ("held_out", [200, 600], "goal")
    assert (found.outcome, found.group) == ("ship", "included")


def test_erasure_takes_a_user_out_of_the_events_and_the_figures(store):
    start(store, segments=["email"])
    expose(store, range(3), moment(-5))
    expose(store, [77777], moment(-5), attributes={"email": "u77777"})
    pay(store, [1, 77777], moment())
    assert totals(store.results()) == [0, 2]
    assert erase_user(store.worker, "test", NewErasure(user_id="u77777")).metric_events == 1
    pay(store, [77777], moment(), id="again")
    assert "u77777" not in str(contents(store.database))
    found = store.results()
    assert (totals(found), found.notes) == ([0, 1], ["1 exposure was deleted on request."])


def test_retention_takes_the_events_and_leaves_a_finished_phase_its_figures(store, monkeypatch):
    monkeypatch.setattr("assign.services.data.retention.KEPT_EVENTS_PER_WRITE", 3)
    old = LONG_AGO.isoformat()
    start(store, end_at=LONG_AGO + timedelta(days=9))
    store.create("running", metrics=GOAL, assigned_elsewhere=True)
    for key in ("checkout", "running"):
        expose(store, range(10), old, experiment=key)
    expose(store, [10], moment(-5), experiment="running")
    pay(store, range(10), old)
    pay(store, range(11), moment(), id="new")
    finished = store.results()
    assert (totals(finished), totals(store.results("running"))) == ([5, 5], [11, 10])
    assert prune(store, keep_exposures_days=30)["metric_events"] == 10
    pay(store, range(10), old, id="too-late")
    assert len(contents(store.database)["kept_events"]) == 11
    assert store.results() == finished
    found = store.results("running")
    assert (totals(found), found.left_out.pruned) == ([1, 0], 10)


def test_on_sqlite_only_slices_lock_the_store(sqlite_store):
    store, free_during = sqlite_store, {}
    start(store, metric={"cap_percentile": 90})
    expose(store, range(2_000), moment(-5))
    pay(store, range(2_000), moment())
    with closing(sqlite3.connect(store.settings.data_dir / "assign.db", timeout=0)) as writer:

        def is_free():
            try:
                return bool(writer.executescript("BEGIN EXCLUSIVE; ROLLBACK"))
            except sqlite3.OperationalError:
                return False

        @event.listens_for(store.database.engine, "before_cursor_execute")
        def watch(connection, cursor, statement, *_):
            if "TEMP TABLE" in statement or "INTO temp." in statement:
                assert is_free()
                seen = free_during.setdefault(" ".join(statement.split()[:4]), [])
                cursor.connection.set_progress_handler(lambda: seen.append(is_free()), 5_000)

        assert totals(store.results()) == [1_000, 1_000]
    assert not all(free_during["INSERT INTO temp.numbers SELECT"])
    for step in ("units", "cap_0", "cells"):
        assert set(free_during[f"CREATE TEMP TABLE {step}"]) == {True}


def test_a_baseline_comes_from_a_control_or_else_from_the_active_users(store):
    store.create_metric("paid")
    store.create_metric("spent", "sum", event="paid")
    visited, exposed, paid = map(moment, (-9, -5, -1))
    pay(store, range(0, 100, 2), paid, 10)
    with pytest.raises(Conflict, match="too little data for a baseline"):
        metric_data.measure_baseline(store.database, "paid", "user_id")
    store.create_metric("visit")
    pay(store, range(400), visited, name="visit", id="visit")
    found = metric_data.measure_baseline(store.database, "paid", "user_id")
    assert found.baseline == (0.125, None)
    assert found.source.startswith("From the 400 users that had any metric's event")
    store.create(assigned_elsewhere=True)
    expose(store, range(200), exposed)
    found = metric_data.measure_baseline(store.database, "spent", "user_id")
    assert found.baseline == pytest.approx((5, 25 * 100 / 99))
    assert found.source == "From the 100 users in control of checkout."
