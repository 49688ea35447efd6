"""Commands run with a wrong clock, and what time does to an experiment."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.events import live, send
from tests.support.servers import Server, answer

CREATE = ("experiment", "create", "checkout", "--group", "a=1", "--group", "b=1")


class Tomorrow(datetime):
    @classmethod
    def now(cls, tz=None):
        return datetime.now(tz) + timedelta(days=1)


@pytest.fixture
def fast_cli(cli):
    def run(*arguments, **options):
        with pytest.MonkeyPatch.context() as patch:
            for module in ("assign.services.config.transaction", "assign.store.config.records"):
                patch.setattr(f"{module}.datetime", Tomorrow)
            return cli(*arguments, **options)

    return run


def changed_at(result):
    return datetime.fromisoformat(json.loads(result.stdout)["updated_at"])


def test_a_fast_clock_dates_no_later_change(cli, fast_cli, tmp_path):
    with Server(tmp_path) as server:
        cli(*CREATE, store="data")
        fast = fast_cli("experiment", "change", "checkout", "--traffic", 0, store="data")
        assert changed_at(fast) > datetime.now(UTC) + timedelta(hours=23)
        fast_cli("experiment", "change", "checkout", "--traffic", 1, store="data")
        started = server.change("checkout", status="running", traffic=100)
        assert datetime.fromisoformat(started["updated_at"]) <= datetime.now(UTC)

        changes = answer(server.admin.get("/v1/experiments/checkout/history"))["changes"]
        versions = [change["config_version"] for change in changes]
        assert versions == sorted(set(versions), reverse=True)
        send(server.service, live(20, seconds=1, experiment="checkout"))
        assert answer(server.admin.get("/v1/experiments/checkout/health"))["unfiled_events"] == 0


def test_versions_rise_across_a_restore_after_a_fast_clock(cli, fast_cli, tmp_path):
    def version():
        explained = cli("experiment", "explain", "checkout", "u", "--json")
        return json.loads(explained.stdout)["config_version"]

    cli("token", "create", "first", "--role", "admin")
    cli(*CREATE)
    cli("store", "backup", tmp_path / "backup")
    fast_cli("experiment", "change", "checkout", "--traffic", 5)
    served = version()
    cli("store", "restore", tmp_path / "backup", "--replace")
    assert version() > served


@pytest.mark.parametrize(
    ("schedule", "state"),
    [
        ({"end_at": "2020-01-01T00:00:00Z"}, "ended"),
        ({"start_at": "2999-01-01T00:00:00Z"}, "scheduled"),
    ],
)
def test_lists_give_the_state_that_the_admin_shows(sqlite_server, schedule, state):
    key = sqlite_server.create(**schedule)["key"]
    rows = map(str.split, sqlite_server.cli("experiment", "list").stdout.splitlines())
    assert next(row[1] for row in rows if row[0] == key) == state
    listed = answer(sqlite_server.admin.get("/v1/experiments", params={"state": state}))
    assert {each["state"] for each in listed["experiments"]} == {state}
    assert key in [each["key"] for each in listed["experiments"]]


def test_a_server_dates_what_a_fast_clock_changed(cli, fast_cli, tmp_path):
    with Server(tmp_path) as server:
        cli(*CREATE, store="data")
        before = datetime.now(UTC)
        fast_cli("experiment", "change", "checkout", "--status", "running", store="data")
        server.settle()
        for at, reason in ((before, "draft"), (datetime.now(UTC), "assigned")):
            query = {"user_id": "u", "at": at.isoformat()}
            explained = server.admin.get("/v1/experiments/checkout/explain", params=query)
            assert answer(explained)["reason"] == reason


def test_a_slow_clock_dates_no_change_before_the_last(cli, monkeypatch):
    cli("token", "create", "first", "--role", "admin")
    created = changed_at(cli(*CREATE))
    monkeypatch.setattr("assign.store.config.records.clock", lambda _: created - timedelta(days=1))
    assert changed_at(cli("experiment", "change", "checkout", "--traffic", 5)) > created
