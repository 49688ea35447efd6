"""What is stored of events and for how long, what a repeat does, and who waits for ingest."""

import math
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing

import pytest

from assign.services.ingest import attribution, filing, held_events
from assign.services.ingest.filing import Filer
from assign.services.samples.estimates import EstimateQuery, estimate_groups
from assign.store import database
from assign.store.ingest import events as stored_events
from assign.store.ingest import held_keys
from tests.support.events import backfill, live, samplers
from tests.support.replays import exported, replay
from tests.support.stores import Store, contents
from tests.support.waiting import eventually


def test_a_body_is_stored_once_and_stays_only_while_it_is_held_or_sampled(store, clock):
    users = [f"user-{n}" for n in range(200)]
    for key in "abc":
        store.create(key, samplers=samplers(3)[:2])
        store.expose(users, clock.at(-1), key)
    for number in range(3):
        store.send(live(200, f"batch-{number}", time=clock.at(0), payload="its body"))
    clock.let_go(store.worker, after=899)
    assert str(contents(store.database)).count("its body") == 600
    before = [store.sample(kind, key) for key in "abc" for kind in ("uniform", "weighted")]

    clock.let_go(store.worker, after=2)

    tables = contents(store.database)
    assert 4 <= len(tables["events"]) <= 3 * 2 * 2 * 2 * (3 + 1)
    assert tables["held_units"] == tables["held_ids"] == []
    assert [store.sample(kind, key) for key in "abc" for kind in ("uniform", "weighted")] == before


def test_an_id_counts_once_while_it_is_held_and_a_batch_for_longer(store, clock):
    store.create(samplers=samplers(3)[:1])
    events = live(50, experiment="checkout", group="control", time=clock.at(0))
    store.send(events)
    store.send(events[10:] + events[:5])
    store.send([event | {"time": clock.at(-1)} for event in events[:20]])
    clock.let_go(store.worker)
    store.send(events)
    group = store.sample().groups["control"]
    assert (group.received, group.total, group.has_repeats) == (50, 1_275, False)


@pytest.mark.parametrize("kind", ["uniform", "weighted", "recent", "users"])
def test_old_events_that_are_loaded_again_show_no_doubled_count(sqlite_store, clock, kind):
    store, events = sqlite_store, backfill("checkout", 600)
    store.create(samplers=samplers(30))
    for batches in ([events], [events[:250], events[250:]]):
        for batch in batches:
            store.send(batch)
        clock.let_go(store.worker)
    manifest, samples = store.draw(kind), store.sample(kind)
    for key, group in samples.groups.items():
        values = [event["value"] or 0 for event in events if event["group"] == key]
        assert (group.received, group.total) == (len(values), pytest.approx(math.fsum(values)))
        assert (group.has_repeats, manifest.groups[key].has_repeats) == (True, True)
        count = estimate_groups(samples, EstimateQuery()).groups[key].count
        assert count.low < count.high


def test_held_events_are_found_whether_or_not_their_keys_have_settled(store, clock, monkeypatch):
    monkeypatch.setattr(held_keys, "EVENTS_PER_SLICE", 5)
    monkeypatch.setattr(held_events, "KEYS_PER_WRITE", 7)
    store.create(samplers=samplers(3)[:1])
    users, events = [f"user-{n}" for n in range(100)], live(100, time=clock.at(0))
    store.send(events[:60])
    store.send(events[60:])
    if store.database.is_sqlite:
        for name in ("held_ids", "held_units"):
            assert {row[1] for row in contents(store.database)[name]} == {"0", "1"}
    store.send(events[1:])
    store.expose(users[:50], clock.at(-1))
    clock.seconds = 2_000
    store.worker.holder.let_go()
    store.expose(users[50:70], clock.at(-1))
    store.worker.holder.sweep()
    store.expose(users[70:], clock.at(-1))
    assert sum(group.received for group in store.sample().groups.values()) == 50
    assert store.health().late_exposures == 50


def test_writers_go_on_while_a_draw_works_out_the_waiting_events(store, clock, monkeypatch):
    store.create(unit="device_id")
    clock.seconds, load, sweeps = 60, stored_events.load, []

    def seen(numbers, at, device="phone"):
        for n in numbers:
            attributes = {"device_id": f"{device}-{n}"}
            snapshot = store.worker.config.current.snapshot
            group = snapshot.decide("checkout", "anyone", attributes, 0).group
            about = {"experiment": "checkout", "group": group, "attributes": attributes}
            store.report([about | {"user_id": f"user-{n}", "time": clock.at(at)}])

    def load_after_writes(*arguments):
        monkeypatch.setattr(stored_events, "load", load)
        seen(range(10, 20), 1)
        seen(range(20, 30), 5, "laptop")
        seen(range(30, 40), 5)
        store.send(live(40, "later", time=clock.at(10)))
        store.change(status="paused")
        clock.seconds = 2_000
        store.worker.holder.let_go()
        sweeps.append(pool.submit(store.worker.holder.sweep))
        assert not (store.database.is_sqlite and wait(sweeps, timeout=0.2).done)
        return load(*arguments)

    seen(range(10), 5)
    seen(range(10, 20), 15)
    seen(range(20, 30), 2)
    store.send(events := live(40, time=clock.at(10)))
    before = store.draw()
    monkeypatch.setattr(attribution, "EVENTS_PER_PAGE", 7)
    monkeypatch.setattr(stored_events, "load", load_after_writes)
    with ThreadPoolExecutor(1) as pool:
        during = store.draw()
    sweeps[0].result()
    assert sum(group.received for group in during.groups.values()) == 20
    assert (during.groups, during.links) == (before.groups, before.links)
    exposures = exported(store, "checkout", until=during.exposures_cursor)
    replay(store, during, events, exposures=exposures)
    assert sum(group.received for group in store.draw().groups.values()) == 80


def test_a_batch_that_is_cut_short_is_finished_by_sending_it_again(store, monkeypatch):
    monkeypatch.setattr(filing, "WORK_PER_WRITE", 60)
    store.create(samplers=samplers(3)[:1])
    events, save, saved = live(100, experiment="checkout", group="control"), Filer.save, []

    def save_twice(filer):
        saved.append(save(filer))
        assert len(saved) != 3

    monkeypatch.setattr(Filer, "save", save_twice)
    with pytest.raises(AssertionError):
        store.send(events)
    assert 0 < store.sample().groups["control"].received < 100
    store.send(events)
    assert store.sample().groups["control"].received == 100


def test_a_pause_goes_ahead_of_the_rest_of_every_batch(sqlite_store, monkeypatch):
    """The senders have connections and locks of their own, as other processes do."""
    monkeypatch.setattr(filing, "WORK_PER_WRITE", 60)
    monkeypatch.setattr(database, "GIVE_WAY_SECONDS", 60)
    store, save, under_way = sqlite_store, Filer.save, threading.Event()
    store.create()
    senders, versions = [Store(store.settings.data_dir) for _ in range(3)], []
    for sender in senders:
        sender.sender = store.sender

    def save_once_the_pause_waits(filer):
        if not under_way.is_set():
            under_way.set()
            eventually(store.database._turns._is_wanted)
        versions.append(filer.audited["checkout"].config_version)
        save(filer)

    def send(number):
        with closing(senders[number]) as sender:
            sender.send(live(100, f"batch-{number}", experiment="checkout"))

    monkeypatch.setattr(Filer, "save", save_once_the_pause_waits)
    with ThreadPoolExecutor(3) as pool:
        sending = pool.map(send, range(3))
        assert under_way.wait(20)
        store.change(status="paused")
        list(sending)
    assert versions.count(versions[0]) == 1 < len(versions)
    with store.database.read() as connection:
        assert stored_events.numbers(connection).last == 300
