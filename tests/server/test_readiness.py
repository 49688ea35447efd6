from unittest.mock import Mock

import psycopg
import pytest

from assign.errors import Unavailable
from assign.server import readiness
from assign.server.background import Background
from assign.server.worker import Worker
from assign.services.config import snapshots
from assign.services.config.experiments import create_experiment
from assign.services.config.settings.experiment_settings import NewExperiment
from assign.services.installation import open_store
from assign.settings import Settings
from assign.store.database import Database
from tests.support.ports import free_port
from tests.support.servers import HALVES
from tests.support.waiting import eventually


@pytest.fixture
def worker(postgres, tmp_path):
    settings = Settings(data_dir=tmp_path, database_url=postgres.create_database())
    open_store(settings).close()
    worker = Worker(settings)
    create_experiment(worker.database, "test", NewExperiment(key="a", groups=HALVES))
    background = Background(worker)
    background.start()
    yield worker
    background.stop()


def test_a_start_that_meets_an_outage_can_be_tried_again(worker, monkeypatch):
    late = Worker(worker.settings)
    background = Background(late)
    with monkeypatch.context() as outage:
        outage.setattr(late.database, "read", Database(f"postgres://127.0.0.1:{free_port()}").read)
        with pytest.raises(Unavailable):
            background.start()
    background.start()
    assert late.readiness.problems() == []
    background.stop()


def test_a_locked_database_takes_no_replica_out(worker):
    with psycopg.connect(worker.settings.database_url) as migration:
        migration.execute("LOCK TABLE store_state")
        assert eventually(worker.readiness.problems) == ["database"]
    assert not worker.readiness.should_step_aside(["database", "disk"])
    eventually(lambda: not worker.readiness.problems())


def test_a_worker_that_cannot_load_the_config_steps_aside(worker, monkeypatch):
    monkeypatch.setattr(readiness, "STALE_SECONDS", 0.5)
    monkeypatch.setattr(snapshots, "Snapshot", Mock(side_effect=MemoryError))
    create_experiment(worker.database, "test", NewExperiment(key="b", groups=HALVES))
    eventually(lambda: worker.readiness.problems() == ["config"])
    assert worker.readiness.should_step_aside(["config"])
