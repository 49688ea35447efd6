import random
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest

from assign.server.worker import Worker
from assign.services.config import holdouts, layers, revisions
from assign.services.config.experiments import create_experiment
from assign.services.config.settings import sampler_settings
from assign.services.config.settings.experiment_settings import NewExperiment
from assign.settings import Settings
from tests.support.clocks import StoreClock
from tests.support.servers import HALVES
from tests.support.stores import Store


@pytest.fixture(autouse=True)
def _seeded_salts(monkeypatch):
    """And samplers' seeds, for stores in this process. Keys and ids stay random."""
    generator = random.Random(0)

    def token_hex(size=16):
        return generator.randbytes(size).hex()

    for module in (holdouts, layers, revisions):
        monkeypatch.setattr(module, "new_salt", token_hex)
    monkeypatch.setattr(sampler_settings, "secrets", SimpleNamespace(token_hex=token_hex))


@pytest.fixture
def new_worker(database, database_url, tmp_path):
    """Workers in this process, with no background thread unless a test starts one."""
    with ExitStack() as stack:

        def make(data_dir=tmp_path):
            url = database_url or str(database.engine.url)
            worker = Worker(Settings(data_dir=data_dir, database_url=url))
            stack.enter_context(closing(worker.database))
            return worker

        yield make


@pytest.fixture
def create(database):
    def make(key="checkout", **settings):
        new = NewExperiment(key=key, status="running", groups=HALVES, **settings)
        return create_experiment(database, "test", new)

    return make


@pytest.fixture
def clock(monkeypatch):
    return StoreClock(monkeypatch)


@pytest.fixture
def store(tmp_path, database_url):
    with closing(Store(tmp_path / "data", database_url)) as opened:
        yield opened


@pytest.fixture
def sqlite_store(tmp_path):
    with closing(Store(tmp_path / "data")) as opened:
        yield opened
