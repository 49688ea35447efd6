"""Several workers on one store, each with its own connections and its own view of the config."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import func, select

from assign.audit import Sampler
from assign.audit.events.event import read_event
from assign.audit.events.replay import Redraw
from assign.services.access.tokens import Token
from assign.services.config.experiments import change_experiment, restart_experiment
from assign.services.config.settings.experiment_settings import ExperimentChange, Restart
from assign.services.health.checks import read_health
from assign.services.ingest import filing
from assign.services.ingest.events import ingest_events
from assign.services.ingest.exposures import report_exposures
from assign.services.ingest.held_events import Holder
from assign.services.samples.draws import NewDraw, create_draw
from assign.services.samples.live_samples import DayRange, read_samples
from assign.store.ingest import batches
from assign.store.ingest.events import events as stored_events
from assign.store.samples import reservoirs
from tests.support.events import GROUPS, LONG_AGO, backfill, formula_ids, live, samplers

SENDER = Token(id="1", name="shop", role="service", created_at=LONG_AGO)


def rows(database, table):
    with database.read() as connection:
        return connection.scalar(select(func.count()).select_from(table))


@pytest.mark.parametrize("work_per_write", [filing.WORK_PER_WRITE, 500])
def test_racing_workers_give_one_servers_samples_and_counts(
    database, create, new_worker, monkeypatch, work_per_write
):
    monkeypatch.setattr(filing, "WORK_PER_WRITE", work_per_write)
    keys = [create(key, samplers=samplers(8)).key for key in ("a", "b")]
    events = backfill("a", 600) + backfill("b", 600)
    random.Random(1).shuffle(events)
    work = [events[start : start + 60] for start in range(0, len(events), 60)] * 2
    random.Random(2).shuffle(work)
    workers = [new_worker() for _ in range(4)]

    def deliver(number):
        worker, batch = workers[number % 4], work[number]
        fields = ("experiment", "user_id", "group", "time")
        report_exposures(worker, SENDER, [{name: each[name] for name in fields} for each in batch])
        return ingest_events(worker, SENDER, batch).accepted

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(deliver, range(len(work)))) == {60}
    for key in keys:
        own = {g: [e for e in backfill(key, 600) if e["group"] == g] for g in GROUPS}
        for kind in ("uniform", "weighted", "recent", "users"):
            found = read_samples(database, key, kind, DayRange())
            for group, sample in found.groups.items():
                ids = sorted(event.id for event in sample.events)
                assert ids == formula_ids(found.seed, kind, 8, own[group])
                assert sample.received == len(own[group])
        health = read_health(workers[0], key)
        assert health.users == {g: len({e["user_id"] for e in own[g]}) for g in GROUPS}
        assert sum(sum(day.users.values()) for day in health.days) == sum(health.users.values())


def test_a_rank_is_stored_to_the_bit(database, create, new_worker):
    create("a", samplers=samplers(500)[:1])
    ingest_events(new_worker(), SENDER, backfill("a", 500))
    sampler = Sampler("uniform", 500, read_samples(database, "a", "uniform", DayRange()).seed)
    with database.read() as connection:
        stored = reservoirs.references(connection, range(1, 7))
    ranks = [sampler.rank(each["id"]) for each in backfill("a", 500)]
    assert sorted(each.rank for each in stored) == sorted(ranks)


def test_a_worker_starts_with_the_changes_made_while_it_was_being_built(create, new_worker):
    config = new_worker().config
    create("late")
    config.start()
    known = list(config.current.experiments)
    config.stop()
    assert known == ["late"]


def test_a_worker_with_a_stale_config_files_under_the_stores(database, create, new_worker):
    worker = new_worker()
    create()
    assert ingest_events(worker, SENDER, live(5, "a", experiment="checkout")).accepted == 5
    change_experiment(database, "test", "checkout", ExperimentChange(revision=1, status="paused"))
    ingest_events(worker, SENDER, live(5, "b", experiment="checkout"))
    found = read_samples(database, "checkout", "uniform", DayRange())
    assert sum(sample.received for sample in found.groups.values()) == 5


def test_draws_replay_though_changes_race_with_events_dated_ahead(database, create, new_worker):
    create(samplers=samplers(400)[:1])
    workers, sent = [new_worker(), new_worker()], []

    def deliver(number):
        batch = live(15, f"batch-{number}", seconds=0.02 * (number % 3), experiment="checkout")
        sent.extend(batch)
        ingest_events(workers[number % 2], SENDER, batch)

    with ThreadPoolExecutor(2) as pool:
        done = pool.map(deliver, range(24))
        for revision in range(1, 7):
            restart_experiment(database, "test", "checkout", Restart(revision=revision))
        list(done)
    manifest = create_draw(database, "test", "checkout", NewDraw(sampler="uniform"))
    redraw = Redraw()
    redraw.add(manifest, list(map(read_event, sent)))
    assert sum(len(group.event_ids) for group in manifest.groups.values()) == 360
    assert redraw.differences(manifest) == []


def test_storage_does_not_grow_with_events(database, create, new_worker, monkeypatch):
    monkeypatch.setattr(batches, "KEPT_BATCHES", 10)
    monkeypatch.setattr(batches, "KEPT_REFUSALS", 25)
    create(samplers=samplers(4)[:3])
    worker = new_worker()
    for number in range(100):
        good = live(20, f"good-{number}", experiment="checkout", time=LONG_AGO.isoformat())
        batch = [event | {"group": GROUPS[n % 2]} for n, event in enumerate(good)]
        ingest_events(worker, SENDER, batch + live(2, f"bad-{number}", experiment="nowhere"))
    holder = Holder(worker.database, worker.config, worker.filing, seconds=-10)
    holder.let_go()
    holder.sweep()
    with database.read() as connection:
        kept = reservoirs.references(connection, range(1, 7))
    assert rows(database, stored_events) <= len(kept) <= 3 * 2 * 2 * 5
    assert (rows(database, batches.batches), rows(database, batches.refusals)) == (10, 25)
    assert len(read_health(worker, "checkout").mismatch_examples) == 20
