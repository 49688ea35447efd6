import resource
import shutil
import signal
import time
from contextlib import closing, contextmanager

from assign.server.worker import Worker
from assign.services.config.experiments import create_experiment
from assign.services.config.settings.experiment_settings import NewExperiment
from assign.services.health.checks import read_health
from assign.services.ingest import spool, spool_files
from assign.services.installation import open_store
from assign.settings import Settings
from tests.support.events import health
from tests.support.exposures import answer_decision
from tests.support.postgres import Postgres
from tests.support.servers import HALVES, Server, answer
from tests.support.waiting import eventually


def expose(worker, numbers):
    now = time.time()
    for user in map("user-{}".format, numbers):
        answer_decision(worker, "checkout", user, now)


def exposed(worker):
    return sum(read_health(worker, "checkout").users.values())


def spooled(folder):
    return list(folder.glob(f"spool/*/*{spool_files.SUFFIX}"))


@contextmanager
def full_disk(size):
    """The kernel cuts short, and then refuses, any write that takes a file past `size`."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


def test_answered_exposures_survive_an_outage_and_then_kill_9(postgres, tmp_path):
    own = Postgres()  # The shared one, which is asked for to check that it can run, must stay up.
    try:
        with Server(tmp_path, own.create_database(), workers=2) as server:
            key, service = server.create()["key"], server.service
            own.stop()
            for user in range(100):
                answer(service.post("/v1/assign", json={"experiment": key, "user_id": user}))
            answer(service.post("/v1/events", json={"events": []}), 503)
            eventually(lambda: server.log("spool_drain_failed"))
            server.kill()
            own.start()
            server.start()
            eventually(lambda: not spooled(server.data_dir))
            assert sum(health(server, key)["users"].values()) == 100
    finally:
        own.remove()


def test_a_read_sees_what_another_live_worker_has_just_answered(create, new_worker, tmp_path):
    create()
    answering, reading = new_worker(), new_worker()
    for count in (10, 25):
        expose(answering, range(count))
        assert exposed(reading) == count
    assert len(spooled(tmp_path)) == 1
    assert exposed(answering) == 25


def test_a_dead_workers_file_is_read_past_damage_up_to_its_torn_line(
    create, new_worker, tmp_path, monkeypatch
):
    monkeypatch.setattr(spool_files, "CHUNK_BYTES", 300)
    create()
    expose(new_worker(tmp_path / "dead"), range(30))
    [original] = spooled(tmp_path / "dead")
    lines = original.read_bytes().splitlines(keepends=True)
    left = tmp_path / original.relative_to(tmp_path / "dead")
    left.parent.mkdir(parents=True)
    left.write_bytes(b"".join([*lines[:9], b"\0" * 700 + b"\n", *lines[9:]])[:-5])
    assert exposed(new_worker()) == 29
    assert not left.exists()


def test_a_full_disk_loses_nothing_while_memory_has_room(create, new_worker):
    create()
    worker = new_worker()
    with full_disk(500):
        expose(worker, range(200))
    assert (exposed(worker), worker.exposures.dropped) == (200, 0)
    assert worker.exposures.held_bytes == worker.exposures.disk_bytes == 0


def test_memory_is_bounded_and_the_loss_counted(create, new_worker, monkeypatch, tmp_path):
    monkeypatch.setattr(spool, "MAX_HELD_BYTES", 2_000)
    monkeypatch.setattr(spool, "DRAIN_SECONDS", 0.01)
    create()
    worker = new_worker()
    with full_disk(0):
        expose(worker, range(200))
    assert worker.exposures.held_bytes <= 2_000
    assert 0 < worker.exposures.dropped == 200 - exposed(worker)
    worker.exposures.start()
    worker.exposures.stop()
    expose(worker, [1_000])
    assert spooled(tmp_path), "the disk is tried again"


def test_a_spool_never_drains_into_another_store(tmp_path):
    def fresh_worker():
        settings = Settings(data_dir=tmp_path / "data")
        with closing(open_store(settings)) as database:
            new = NewExperiment(key="checkout", status="running", groups=HALVES)
            create_experiment(database, "test", new)
        return Worker(settings)

    first = fresh_worker()
    expose(first, range(10))
    first.database.close()
    shutil.move(tmp_path / "data" / "assign.db", tmp_path)
    second = fresh_worker()
    with closing(first.database), closing(second.database):
        assert exposed(second) == 0
        assert exposed(first) == 0, "it has not yet noticed the new store"
    assert len(spooled(tmp_path / "data")) == 1
