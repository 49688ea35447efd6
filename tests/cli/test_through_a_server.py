"""Commands with `ASSIGN_URL`, and promoting an experiment from one store to another."""

import json
import logging
import math
import re

import pytest
from click.testing import CliRunner

from assign.cli import destination, file_jobs
from assign.cli.main import main
from tests.support.ports import free_port
from tests.support.servers import HALVES, answer, unique

GROUPS = ("--group", "control=1", "--group", "treatment=1")


@pytest.fixture
def run(sqlite_server, tmp_path):
    """Through the server, with a data folder that must never come to exist."""

    def run(*arguments, status=0, input=None, **env):
        env = {
            "ASSIGN_URL": sqlite_server.url,
            "ASSIGN_TOKEN": sqlite_server.admin.token,
            "ASSIGN_DATA_DIR": str(tmp_path / "unwanted"),
            "ASSIGN_DATABASE_URL": None,
        } | env
        arguments = list(map(str, arguments))
        result = CliRunner().invoke(main, arguments, input, env, catch_exceptions=False)
        assert result.exit_code == status, result.output
        assert not (tmp_path / "unwanted").exists()
        return result

    handlers = logging.root.handlers[:]
    yield run
    logging.root.handlers[:] = handlers


@pytest.fixture
def direct(run, sqlite_server):
    """On the same store's file. The token is still exported, as people do for curl."""
    env = {"ASSIGN_URL": None, "ASSIGN_DATA_DIR": str(sqlite_server.data_dir)}
    return lambda *arguments, **how: run(*arguments, **how, **env)


@pytest.fixture
def approvals(run):
    run("settings", "--require-approval")
    yield
    run("settings", "--no-require-approval")


def test_output_is_the_same_either_way(run, direct, tmp_path, monkeypatch):
    monkeypatch.setattr(file_jobs, "_SECONDS_BETWEEN_LOG_LINES", math.inf)  # One may be slower.
    key, metric = unique("a:b"), unique()
    run("metric", "create", metric, "--kind", "sum", "--event", "purchase", "--cap-value", 9)
    run("metric", "change", metric, "--cap-value", "")
    settings = {"targeting": [{"any": [{"attribute": "n", "op": "gt", "value": 1.0}]}]}
    settings["groups"] = [HALVES[0] | {"payload": {"on": True, "é": None}}, HALVES[1]]
    run("experiment", "create", key, "--file", "-", "--metric", metric, input=json.dumps(settings))
    run("experiment", "change", key, "--status", "running", "--traffic", 50)
    run("experiment", "restart", key, "--yes")
    shown = json.loads(run("experiment", "show", key).stdout)
    assert (shown["traffic"], shown["phase"], shown["targeting"]) == (50, 2, settings["targeting"])
    (users := tmp_path / "users.csv").write_text("id,n\n" + "".join(f"{n},2\n" for n in range(50)))
    for status, *command in [
        (0, "experiment", "list"),
        (0, "experiment", "show", key),
        (0, "experiment", "explain", key, "a b&c", "--attributes", '{"n": 2}'),
        (0, "experiment", "change", key, "--traffic", 100, "--dry-run"),
        (0, "metric", "list"),
        (0, "metric", "show", metric),
        (0, "token", "list"),
        (0, "export"),
        (0, "export", "--experiment", key),
        (0, "settings"),
        (0, "bulk", key, users, "--id", "id"),
        (1, "experiment", "show", "absent"),
        (1, "experiment", "create", key, *GROUPS),
        (1, "metric", "delete", metric),
    ]:
        through, own = run(*command, status=status), direct(*command, status=status)
        assert (through.stdout, through.stderr) == (own.stdout, own.stderr), command


def test_a_service_token_loads_and_exposes(run, sqlite_server, tmp_path, monkeypatch):
    key, token = sqlite_server.create()["key"], {"ASSIGN_TOKEN": sqlite_server.service.token}
    (users := tmp_path / "users.csv").write_text("user_id\n" + "".join(f"{n}\n" for n in range(40)))
    monkeypatch.setattr(destination, "MAX_BATCH_BODY_BYTES", 2_000)  # So batches must be split.
    run("bulk", key, users, "--id", "user_id", "--expose", **token)
    health = answer(sqlite_server.admin.get(f"/v1/experiments/{key}/health"))
    assert (sum(health["users"].values()), health["mismatches"]) == (40, 0)
    rows = "user_id,experiment,name\n" + "".join(
        f"{n},{key},{'x' * 3_000 if n == 30 else 'bought'}\n" for n in range(40)
    )
    told = run("load", "events", "-", "--start-of", key, input=rows, status=1, **token).stderr
    assert "39 of 40 rows loaded" in told
    assert "line 32" in told
    assert "may not" in run("experiment", "list", status=1, **token).stderr


def test_tokens_and_erasures(run):
    name = unique()
    assert run("token", "create", name, "--role", "service").stdout.startswith("assign_")
    assert f"Revoked {name}" in run("token", "revoke", name, "--reason", "Leaked & gone").stderr
    assert json.loads(run("erase", unique()).stdout)["actor"] == "token:admin"


def test_what_cannot_work_says_why(run):
    for env, cause in [
        ({"ASSIGN_TOKEN": None}, "ASSIGN_TOKEN: must be set"),
        ({"ASSIGN_TOKEN": "wrong"}, "ASSIGN_TOKEN: this token is unknown"),
        ({"ASSIGN_URL": "localhost"}, "ASSIGN_URL: must look like"),
        ({"ASSIGN_URL": f"http://127.0.0.1:{free_port()}"}, "ASSIGN_URL: no answer"),
    ]:
        assert cause in run("apply", "-", input='{"format": 1}', status=1, **env).stderr
    for command in (["account", "list"], ["store", "prune"]):
        assert "opens the database itself" in run(*command, status=1).stderr


def test_promoting_shows_each_value_and_keeps_each_stores_salts(cli, run, sqlite_server):
    key, layer, holdout, count, orders, ratio = (unique() for _ in range(6))
    metrics = [{"key": each, "kind": "count", "event": each} for each in (count, orders)]
    metrics += [{"key": ratio, "kind": "ratio", "numerator": count, "denominator": orders}]
    entry = {"key": key, "status": "running", "traffic": 5, "groups": HALVES, "layer": layer}
    entry |= {"holdout": holdout, "metrics": [{"key": ratio}], "overrides": {"qa": "control"}}
    staging = {"layers": [{"key": layer}], "holdouts": [{"key": holdout, "traffic": 50}]}
    staging |= {
        "format": 1,
        "metrics": metrics,
        "experiments": [entry, {"key": "x", "groups": HALVES}],
    }
    cli("apply", "-", input=json.dumps(staging))
    answer(sqlite_server.admin.post("/v1/holdouts", json={"key": holdout, "traffic": 0}), 201)

    def promote(*options, **how):
        file = cli("export", "--experiment", key).stdout
        assert not re.search("[0-9a-f]{32}", file)
        return run("apply", "-", *options, input=file, **how)

    def here():
        return json.loads(run("experiment", "show", key).stdout)

    assert "Status: draft" in promote("--keep-status", "--dry-run").stdout
    assert len(re.findall("^created", promote().stdout, re.MULTILINE)) == 5
    first = here()
    assert first["salt"] not in cli("export").stdout
    assert first["holdout_share"]["traffic"] == 0
    assert "already matches" in promote().stderr

    cli("experiment", "change", key, "--traffic", 100, "--file", "-", input='{"overrides": []}')
    told = promote("--dry-run").stdout
    assert "  Traffic: 5% → 100%\n" in told
    assert "  Override for qa: control → (none)\n" in told
    assert "95% enter, 0% leave, 0% change group, 5% keep their group" in told
    assert here() == first
    assert promote().stdout == told
    assert (here()["traffic"], here()["salt"]) == (100, first["salt"])

    cli("experiment", "change", key, "--group", "control=3", *GROUPS[2:], "--confirm-moves")
    assert "25% change group" in promote(status=1).stdout
    assert here()["phase"] == 1


def test_a_change_that_became_a_proposal_says_so(run, direct, sqlite_server, approvals):
    key, other = unique(), {"ASSIGN_TOKEN": sqlite_server.client("editor", unique()).token}
    created = run("experiment", "create", key, *GROUPS, "--status", "running", "--traffic", 5)
    id = json.loads(created.stdout)["proposal"]["id"]
    assert f"Not applied yet: this change waits for approval, as proposal {id}" in created.stderr
    assert id in run("proposal", "list").stdout
    assert "another editor" in run("proposal", "approve", id, status=1).stderr
    assert "Traffic: 5%" in run("proposal", "approve", id, **other).stdout

    file = json.dumps({"format": 1, "experiments": [{"key": key, "traffic": 100}]})
    assert "waits for approval" in run("apply", "-", "--dry-run", input=file).stderr
    applied = run("apply", "-", input=file)
    assert "5% → 100%" in applied.stdout
    id = re.search(r"as proposal (\w+)", applied.stderr)[1]
    assert "saved_without_approval" in direct("experiment", "change", key, "--traffic", 6).stderr
    assert "stale" in run("proposal", "approve", id, status=1, **other).stderr

    flag = unique()
    features = {flag: {"defaultValue": 0, "rules": [{"variations": [0, 1], "hashVersion": 2}]}}
    imported = run("import", "growthbook", "-", input=json.dumps({"features": features}))
    assert imported.stdout.startswith(f"proposed {flag}")
    run("experiment", "show", flag, status=1)
    run("proposal", "approve", re.search(r"as proposal (\w+)", imported.stderr)[1], **other)
    assert json.loads(run("experiment", "show", flag).stdout)["phases"][0]["cause"] == "imported"
    assert (
        "import it here first"
        in run(
            "apply",
            "-",
            input=run("export", "--experiment", flag).stdout.replace(flag, "y"),
            status=1,
        ).stderr
    )
