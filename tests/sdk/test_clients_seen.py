from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from importlib.metadata import version

import pytest

from assign.services.config.snapshots import LiveConfig
from assign.services.config.transfer.config_files import ConfigFile, apply_config
from assign.services.health import clients
from assign.services.health.clients import ClientRegister, ClientReport, clients_seen
from tests.support.findings import health
from tests.support.servers import HALVES, unique
from tests.support.waiting import eventually


class Fleet:
    def __init__(self, database):
        self.database = database
        self.config = LiveConfig(database)
        self.register = ClientRegister(database, self.config)

    def create(self, key, status="running"):
        entry = {"key": key, "status": status, "groups": HALVES}
        apply_config(self.database, "test", ConfigFile(format=1, experiments=[entry]))

    def report(self, id, **fields):
        """From a process that holds the current config, unless `fields` say otherwise."""
        held = dict(zip(("store_id", "config_version"), self.config.current.identity, strict=True))
        usual = {"id": id, "sequence": 1, "name": id, "host": id, "version": "1.0"} | held
        self.register.note(ClientReport(**usual | fields))

    def seen(self, key, seconds_later=0):
        self.register.save_waiting()
        later = datetime.now(UTC) + timedelta(seconds=seconds_later)
        return clients_seen(self.database, key, later)


@pytest.fixture
def fleet(database):
    return Fleet(database)


def test_stale_means_behind_on_this_experiment(fleet):
    fleet.create("old")
    fleet.report("behind")
    fleet.report("gone", closed=True)
    fleet.create("new")
    fleet.report("current")
    fleet.report("other store", store_id="other")
    fleet.report("lost version", config_version=2**50)
    fleet.report("no config", store_id=None, config_version=None)

    def stale(key, seconds_later):
        return {client.name for client in fleet.seen(key, seconds_later).clients if client.stale}

    always = {"other store", "lost version", "no config"}
    assert stale("new", 0) == always  # Clients get time to poll.
    assert stale("new", 11) == always | {"behind"}
    assert stale("old", 11) == always
    listed = fleet.seen("new", 11).clients
    assert [client.name for client in listed[-2:]] == ["current", "gone"]
    assert {client.state for client in fleet.seen("new", 100).clients} == {"silent", "closed"}
    assert fleet.seen("new", 90_000).clients == []


def test_drops_count_once_and_outlive_their_process(fleet, monkeypatch):
    monkeypatch.setattr(clients, "MAX_CLIENTS", 3)
    for key, status in {"a": "running", "b": "running", "draft": "draft"}.items():
        fleet.create(key, status)

    def report(sequence):
        events = {"": 10 * sequence, "b": 1, "unknown": 5}
        fleet.report(
            "web", sequence=sequence, dropped_exposures={"a": sequence}, dropped_events=events
        )

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(report, [1, 3, 3, 2, 1, 3]))
    [web] = fleet.seen("b").clients
    assert (web.dropped_exposures, web.dropped_events) == (0, 31)

    for number in range(10):
        fleet.report(f"job-{number}", name="job")
    [jobs] = fleet.seen("a").clients
    assert (jobs.processes, jobs.hosts) == (3, ["job-7", "job-8", "job-9"])
    seen = {key: fleet.seen(key) for key in ("a", "b", "draft", "unknown")}
    totals = {key: (each.dropped_exposures, each.dropped_events) for key, each in seen.items()}
    assert totals == {"a": (3, 30), "b": (0, 31), "draft": (0, 0), "unknown": (0, 0)}


def test_health_lists_a_real_client(server, connect):
    key, name = server.create()["key"], unique("checkout-service")
    client = connect(server.url, server.service.token, name=name)

    def with_a_config():
        """Its first report may come before its first poll has ended."""
        seen = health(server, key)["clients"]
        return [each for each in seen if each["name"] == name and each["config_version"]]

    [listed] = eventually(with_a_config)
    assert listed["version"] == version("ab-assign")
    assert listed["config_version"] == client.config_version
    assert (listed["state"], listed["stale"], listed["processes"]) == ("live", False, 1)


def test_polls_and_routine_reports_do_not_wait_for_a_locked_database(spare_server):
    report = {"id": "1", "sequence": 1, "name": "web", "host": "h", "version": "1"}
    with spare_server.database() as database, database.write():
        assert spare_server.service.get("/v1/config").status_code == 200
        assert spare_server.service.post("/v1/clients", json=report).status_code == 204
