"""Random traffic in any order, batching and number of workers, against the rule written out."""

import math
import random
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from datetime import datetime

import pytest

from assign.services.config.experiments import get_experiment, restart_experiment
from assign.services.config.settings.experiment_settings import Restart
from assign.services.ingest import attribution, filing
from benchmarks.soak.oracle import group_of
from tests.support.events import GROUPS, formula_ids, samplers
from tests.support.replays import replay
from tests.support.stores import Store, contents

SIZE = 4
KINDS = ("uniform", "weighted", "recent", "users")
UNITS = {"by-user": "user_id", "by-device": "device_id"}
RESTART, STOP, END = 100, 200, 240


def seconds(record):
    return datetime.fromisoformat(record["time"]).timestamp()


@pytest.fixture(autouse=True)
def _seeded_salts(monkeypatch):
    generator = random.Random(0)
    monkeypatch.setattr("secrets.token_hex", lambda size: generator.randbytes(size).hex())


class Traffic:
    """Both experiments are restarted, and later stopped. Times are counted from their start."""

    def __init__(self, store, clock, seed):
        self.store, self.clock, self.random = store, clock, random.Random(seed)
        self.phases = {
            key: [store.create(key, unit=unit, samplers=samplers(SIZE)).model_dump(mode="json")]
            for key, unit in UNITS.items()
        }
        self.exposures, self.events = [], [self._event(n) for n in range(400)]

    def _who(self):
        user = self.random.randrange(30)
        device = user // 2 if self.random.random() < 0.8 else self.random.randrange(20)
        return {"user_id": f"user-{user}", "attributes": {"device_id": f"device-{device}"}}

    def _time(self, start, end):
        """Some have no fraction, and many share a second. None is in the second of a change."""
        whole = self.random.randrange(start + 1, end, 3)
        whole += whole in (RESTART, STOP)
        return self.clock.at(whole + self.random.choice([0, self.random.random()]))

    def _event(self, number):
        choose = self.random.choice
        event = self._who() | {"id": f"event-{number}", "time": self._time(0, END)}
        event["value"] = choose([None, 0, -3.3, 0.1, self.random.random() * 100])
        if self.random.random() < 0.7:
            del event["attributes"]
        named = {"experiment": choose(list(UNITS))}
        return event | choose([{}, {}, {}, named, named | {"group": choose(GROUPS)}])

    def expose(self, start, end):
        """In the phase that is current."""
        new = []
        for key in [*UNITS] * 30:
            exposure = self._who() | {"experiment": key, "time": self._time(start, end)}
            group = group_of(self.phases[key][-1], self.own_unit(exposure, key))
            version = self.store.worker.config.current.identity[1]
            new.append(exposure | {"group": group, "config_version": version})
        self.exposures += new
        return new

    def restart(self):
        self.clock.seconds = max(self.clock.seconds, RESTART)
        for key in UNITS:
            revision = Restart(revision=get_experiment(self.store.database, key).revision)
            after = restart_experiment(self.store.database, "test", key, revision)
            self.phases[key].append(after.model_dump(mode="json"))

    def stop(self):
        self.clock.seconds = max(self.clock.seconds, STOP)
        for key in UNITS:
            self.store.change(key, status="stopped")

    def own_unit(self, record, key):
        return {**record, **record.get("attributes", {})}.get(UNITS[key])

    def phase_of(self, record):
        return 1 + (seconds(record) - self.clock.START.timestamp() > RESTART)

    def expected(self, key, *, by_exposure=True):
        """The rule, by brute force: the events of each phase and group."""
        exposures = [each for each in self.exposures if each["experiment"] == key]
        found = defaultdict(list)
        for event in self.events:
            second, phase = int(seconds(event)), self.phase_of(event)
            sightings = [
                (seconds(each), self.own_unit(each, key))
                for each in exposures + self.events
                if each["user_id"] == event["user_id"]
                and int(seconds(each)) <= second
                and self.own_unit(each, key)
            ]
            unit = self.own_unit(event, key) or max(sightings, default=(0, None))[1]
            if event.get("experiment", key) != key:
                groups = set()
            elif "group" in event:
                groups = {event["group"]}
            elif unit is None or second - self.clock.START.timestamp() > STOP:
                groups = set()
            elif "experiment" in event or not by_exposure:
                groups = {group_of(self.phases[key][phase - 1], unit)}
            else:
                groups = {
                    each["group"]
                    for each in exposures
                    if (self.own_unit(each, key), self.phase_of(each)) == (unit, phase)
                    and int(seconds(each)) <= second
                }
            for group in groups:
                found[phase, group].append(event)
                found[None, group].append(event)
        return found

    def batches(self, events, exposures):
        """Shuffled and cut up, with a fifth of each sent again in other batches."""
        work = []
        for send, records in (Store.send, events), (Store.report, exposures):
            records = records + self.random.sample(records, len(records) // 5)
            self.random.shuffle(records)
            while records:
                size = self.random.choice([1, 15, 60])
                work.append((send, records[:size]))
                records = records[size:]
        self.random.shuffle(work)
        return work

    def stages(self):
        """The batches between two changes. Many events come before a change that they follow."""
        events, exposures = self.events, self.expose(0, RESTART)
        yield self.batches(events[:150], exposures[:30])
        self.restart()
        exposures = exposures[30:] + self.expose(RESTART, STOP)
        self.random.shuffle(exposures)
        yield self.batches(events[140:300], exposures[:50])
        self.stop()
        yield self.batches(events[290:], exposures[50:])


def wrong_samples(traffic, **rule):
    wrong = []
    for key in UNITS:
        expected = traffic.expected(key, **rule)
        for kind, phase in [*((kind, None) for kind in KINDS), ("uniform", 1), ("weighted", 2)]:
            found = traffic.store.sample(kind, key, phase=phase)
            for group, sample in found.groups.items():
                own = expected[phase, group]
                total = pytest.approx(math.fsum(event["value"] or 0 for event in own))
                right = formula_ids(found.seed, kind, SIZE, own), len(own), total
                if (sorted(e.id for e in sample.events), sample.received, sample.total) != right:
                    wrong.append((key, kind, phase, group))
    return wrong


@pytest.mark.parametrize(("seed", "work_per_write"), [(1, filing.WORK_PER_WRITE), (2, 150)])
def test_within_the_hold_the_sample_is_the_formulas(
    store, clock, monkeypatch, seed, work_per_write
):
    monkeypatch.setattr(filing, "WORK_PER_WRITE", work_per_write)
    monkeypatch.setattr(attribution, "EVENTS_PER_PAGE", work_per_write)
    traffic = Traffic(store, clock, seed)
    with ExitStack() as stack:
        place = store.settings.data_dir, store.settings.database_url
        workers = [store, *(stack.enter_context(closing(Store(*place))) for _ in range(2))]
        for worker in workers:
            worker.sender = store.sender

        def deliver(number, work):
            work[0](workers[number % 3], work[1])
            if number % 7 == 0:
                workers[number % 3].worker.holder.let_go()

        for stage in traffic.stages():
            clock.seconds += 40
            with ThreadPoolExecutor(3) as pool:
                list(pool.map(deliver, range(len(stage)), stage))
    assert contents(store.database)["waiting_events"]
    for _ in ("while some wait", "once all are let go"):
        assert wrong_samples(traffic) == []
        for key in UNITS:
            replay(store, store.draw("weighted", key, phase=2), traffic.events)
        clock.let_go(store.worker)
    assert not contents(store.database)["waiting_events"]
    assert len(wrong_samples(traffic, by_exposure=False)) > 12


@pytest.mark.parametrize("seed", [3, 4])
def test_replay_confirms_a_draw_whatever_came_after_the_hold(store, clock, seed):
    traffic = Traffic(store, clock, seed)
    for key in UNITS:
        store.change(key, samplers=[*samplers(SIZE), {"key": "all", "kind": "uniform"}])
    work = [each for stage in traffic.stages() for each in stage]
    traffic.random.shuffle(work)
    for number, (send, records) in enumerate(work):
        send(store, records)
        if number % 4 == 3:
            clock.let_go(store.worker, after=500)
    for key, format in zip(UNITS, ("csv", "parquet"), strict=True):
        assert store.health(key).late_exposures + store.health(key, 1).late_exposures
        for sampler in ("all", "uniform", "users"):
            replay(store, store.draw(sampler, key), traffic.events, format)
