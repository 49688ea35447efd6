import threading

import pytest

from assign.sdk import Client, sender
from tests.support import patience
from tests.support.relay import Relay
from tests.support.servers import Server


@pytest.fixture(autouse=True)
def spools(tmp_path_factory, monkeypatch):
    """The state folder of this test's clients, so that none finds another test's records."""
    folder = tmp_path_factory.mktemp("spools")
    monkeypatch.setenv("XDG_STATE_HOME", str(folder))
    return folder


@pytest.fixture(autouse=True)
def _patient(monkeypatch):
    """So `close` also returns only once the client has no batch under way."""
    for wait in patience.WAITS:
        monkeypatch.setattr(f"assign.sdk.{wait}", patience.SECONDS)


@pytest.fixture
def relay(sqlite_server):
    assert sqlite_server.service.token
    started = Relay(sqlite_server)
    yield started
    started.close()


@pytest.fixture
def connect(relay, monkeypatch):
    """Builds clients that go through the relay, and that poll and retry quickly."""
    for name in ("SEND_SECONDS", "MAX_RETRY_SECONDS", "HURRIED_RETRY_SECONDS"):
        monkeypatch.setattr(sender, name, 0.03)
    clients, earlier_threads = [], set(threading.enumerate())

    def build(url=relay.url, token="the-relay-has-one", **options):
        clients.append(Client(url, token, **{"poll_seconds": 0.03, "start_timeout": 20} | options))
        return clients[-1]

    yield build
    for client in clients:
        client.close(timeout=0)
    # A poll that is under way would otherwise log its failure in the next test.
    for thread in set(threading.enumerate()) - earlier_threads:
        if thread.name == "assign-poll":
            thread.join(patience.SECONDS)


@pytest.fixture(scope="session")
def spare_server(tmp_path_factory):
    """With a store of its own, for tests that kill it or restore it. Leave it running."""
    with Server(tmp_path_factory.mktemp("spare")) as server:
        assert server.service.token
        yield server
