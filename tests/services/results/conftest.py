from contextlib import closing

import pytest

from tests.support.clocks import StoreClock
from tests.support.stores import Store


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
