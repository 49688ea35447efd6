"""What is computed in the background, when, and by whom."""

import sys
import threading
from contextlib import closing

import pytest

from assign.errors import NotFound, Unavailable
from assign.server.worker import Worker
from assign.services.results import refresher
from assign.services.results.compute_job import compute
from assign.services.results.job_process import JobProcess
from assign.services.results.phases_and_holdouts import Address
from tests.support.stores import contents

DAY = 86_400


@pytest.fixture
def computed(monkeypatch, store):
    """Runs a round in this process, and gives the keys that it computed."""
    keys = []

    def run(self, job, *arguments, meanwhile):
        keys.extend([arguments[0].key] if job is compute else [])
        if keys[-1:] == ["broken"]:
            raise RuntimeError("it cannot be computed")
        return job(store.database, *arguments)

    def one_round(worker=store.worker):
        keys.clear()
        worker.config.refresh()
        worker.results.refresh()
        return sorted(keys)

    monkeypatch.setattr(JobProcess, "run", run)
    monkeypatch.setattr(refresher, "REST_FACTOR", 0)
    monkeypatch.setattr(refresher, "BATCH_SECONDS", 600)
    return one_round


def add(store, clock, key, metric="paid"):
    store.create(key, metrics=[{"key": metric}], assigned_elsewhere=True)
    store.report([{"experiment": key, "user_id": "u", "group": "control", "time": clock.at(0)}])


def send(store, name, time):
    store.send([{"id": time, "user_id": "u", "name": name, "time": time}])


def test_only_what_has_changed_is_computed(store, clock, computed):
    store.create_metric("paid")
    store.create_metric("back", window_seconds=3_600)
    store.create("empty", metrics=[{"key": "paid"}])
    for key, metric in (("a", "paid"), ("b", "back"), ("ended", "paid"), ("broken", "paid")):
        add(store, clock, key, metric)
    assert computed() == ["a", "b", "broken", "ended"]
    before = contents(store.database)
    assert computed() == computed() == []
    assert contents(store.database) == before

    clock.seconds = 1
    store.change("ended", status="stopped")
    store.change("broken", metrics=[])
    send(store, "unread", clock.at(1))
    assert computed() == ["ended"]
    send(store, "paid", clock.at(DAY))
    assert computed() == []  # Too soon.
    clock.seconds = 20
    assert computed() == ["a"]
    send(store, "paid", clock.at(0))
    clock.seconds = 40
    assert computed() == ["a", "ended"]
    clock.seconds = 3_600
    assert computed() == ["b"]
    assert store.results("b", fresh=False).metrics[0].groups["control"].units == 1
    clock.seconds = 9_000
    assert computed() == []


def test_no_other_work_holds_up_an_experiment_that_harm_would_pause(
    sqlite_store, clock, monkeypatch
):
    def run(process, job, *arguments, meanwhile):
        if job is compute:
            processes[arguments[0].key] = process
            if arguments[0].key == "slow":
                began.set()
                may_end.wait()
        return job(store.database, *arguments)

    store, processes, began, may_end = sqlite_store, {}, threading.Event(), threading.Event()
    monkeypatch.setattr(JobProcess, "run", run)
    monkeypatch.setattr(refresher, "REST_FACTOR", 0)
    store.create_metric("paid")
    add(store, clock, "slow")
    store.create("guarded", metrics=[{"key": "paid", "role": "guardrail"}], pause_on_harm=True)
    store.report(
        [{"experiment": "guarded", "user_id": "u", "group": "control", "time": clock.at(0)}]
    )
    store.worker.config.refresh()
    others = threading.Thread(target=store.worker.results.refresh)
    others.start()
    try:
        assert began.wait(60)
        assert "guarded" not in processes
        store.worker.results.refresh(guarded=True)
        assert "guarded" in processes
        assert sum(store.results("guarded", fresh=False).units.values()) == 1
        assert processes["guarded"] is not processes["slow"]
    finally:
        may_end.set()
        others.join()


def test_a_long_queue_shortens_the_rests(store, clock, computed, monkeypatch):
    def rest(seconds):
        assert seconds <= 0.01
        rests.append(seconds)

    rests = []
    store.create_metric("paid")
    for key in "abc":
        add(store, clock, key)
    monkeypatch.setattr(refresher, "REST_FACTOR", 1_000)
    monkeypatch.setattr(refresher, "QUEUE_REST_SECONDS", 0.03)
    monkeypatch.setattr(store.worker.results._task.stopping, "wait", rest)
    assert computed() == ["a", "b", "c"]
    assert rests


def test_figures_that_a_fast_clock_dated_do_not_block_later_ones(store, clock, computed):
    store.create_metric("paid")
    add(store, clock, "a")
    clock.seconds = DAY
    store.results("a")
    clock.seconds = 1
    assert computed() == ["a"]
    assert store.results("a", fresh=False).as_of.isoformat() == clock.at(1)


def test_one_worker_computes_until_its_lease_runs_out(store, clock, computed):
    store.create_metric("paid")
    add(store, clock, "a")
    assert computed() == ["a"]
    other = Worker(store.settings)
    with closing(other.database):
        add(store, clock, "b")
        assert computed(other) == []
        clock.seconds = 31
        assert computed(other) == ["b"]
        add(store, clock, "c")
        assert computed() == []
        other.results.stop()
        assert computed() == ["c"]


def test_the_process_passes_errors_on_and_is_replaced_when_it_dies(sqlite_store):
    process = JobProcess(sqlite_store.settings)
    try:
        with pytest.raises(NotFound, match="no experiment 'gone'"):
            process.run(compute, Address("experiment", "gone"))
        child = process._child[0]
        with pytest.raises(Unavailable, match="has ended"):
            process.run(sys.exit)
        assert child.poll() is not None
        assert process.run(bool) is True
    finally:
        process.stop()
