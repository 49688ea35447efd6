"""Starting, stopping and resuming an experiment, and what the pages say of it."""

import html
import os
import re
import subprocess
import sys

import pytest

from tests.admin.test_changes import stored, text
from tests.support.admin import WAIT_SECONDS, fields
from tests.support.events import health
from tests.support.node import JS, node_command
from tests.support.servers import answer, unique
from tests.support.waiting import eventually

USERS = [f"user-{number}" for number in range(4_000)]
PAST = "2020-01-01T00:00:00Z"


def new(server, kind, **settings):
    return answer(server.admin.post(f"/v1/{kind}", json={"key": unique()} | settings), 201)["key"]


def preview(editor, key, path, **typed):
    url = f"/experiments/{key}/{path}"
    return editor.submit(url, typed | {"previewed": ""}, do="save")


def save(editor, shown):
    saved = editor.post(str(shown.url), data=fields(shown) | {"do": "save"})
    assert saved.status_code == 303, text(saved)


def condition(attribute, op, *value):
    return {"attribute": attribute, "op": op} | ({"value": value[0]} if value else {})


@pytest.mark.parametrize(
    ("typed", "says", "untargeted"),
    [({}, "Enter 40% Leave 0%", None), ({"winner_for": "everyone"}, "Enter 60%", "control")],
)
def test_stop_says_who_gets_the_winner(sqlite_server, staff, typed, says, untargeted):
    server, editor = sqlite_server, staff("editor")
    holdout, us_only = new(server, "holdouts", traffic=20), [condition("country", "in", ["US"])]
    key = server.create(traffic=50, holdout=holdout, targeting=us_only)["key"]
    shown = preview(editor, key, "stop", winner="control", conclusion="Keep it", **typed)
    assert says in text(shown)
    assert ("Every user outside the targeting gets control" in text(shown)) == bool(untargeted)
    save(editor, shown)
    assert set(server.groups(key, USERS[:50])) == {untargeted}
    overview = text(editor.get(f"/experiments/{key}"))
    assert ("Everyone gets control" in overview) == bool(untargeted)


@pytest.mark.parametrize(("first", "then", "proposed"), [(50, 5, 50), (25, 90, 45)])
def test_numbers_of_users_outlast_a_ramp(sqlite_server, staff, first, then, proposed):
    key = sqlite_server.create(traffic=first)["key"]
    body = {"experiment": key, "users": [{"user_id": user} for user in USERS], "expose": True}
    answer(sqlite_server.service.post("/v1/assign/batch", json=body))
    eventually(lambda: not health(sqlite_server, key)["behind"], WAIT_SECONDS)
    sqlite_server.change(key, traffic=then)
    shown = text(preview(staff("editor"), key, "ramp", traffic=str(proposed)))
    users = int(re.search(r"45% about ([\d,]+) users", shown)[1].replace(",", ""))
    assert users == pytest.approx(0.45 * len(USERS), rel=0.4)


@pytest.mark.parametrize(
    ("status", "path", "typed"),
    [
        ("draft", "status/start", {}),
        ("running", "stop", {"conclusion": "Over"}),
        ("running", "edit", {"traffic": "80"}),
    ],
)
def test_nobody_is_affected_after_the_end_time(sqlite_server, staff, status, path, typed):
    key = sqlite_server.create(status=status, traffic=50, end_at=PAST)["key"]
    shown = text(preview(staff("editor"), key, path, **typed))
    assert "Enter 0% Leave 0% Change group 0% Keep their group 0%" in shown


def test_stop_frees_a_layers_traffic_and_a_refusal_names_who_holds_it(sqlite_server, staff):
    server, editor, layer = sqlite_server, staff("editor"), new(sqlite_server, "layers")
    first, second = (server.create(layer=layer, traffic=share)["key"] for share in (60, 10))
    server.change(first, status="stopped")
    assert f"{first} (stopped, 60%)" in text(preview(editor, second, "ramp", traffic="80"))
    assert "Free the traffic" in text(editor.get(f"/experiments/{first}/stop"))
    save(editor, preview(editor, first, "stop", conclusion="Flat", free_layer="yes"))
    server.change(first, name="An edit takes nothing back")
    save(editor, preview(editor, second, "ramp", traffic="100"))
    assert f"{second} (running, 100%)" in text(preview(editor, first, "status/resume"))


@pytest.mark.parametrize("is_taken", [True, False])
def test_resuming_on_other_buckets_is_a_new_phase(sqlite_server, staff, is_taken):
    server, editor, layer = sqlite_server, staff("editor"), new(sqlite_server, "layers")
    lower, key = (server.create(layer=layer, traffic=30)["key"] for _ in range(2))
    groups = server.groups(key, USERS[:300])
    for each in (lower, key):
        server.change(each, status="archived")
    if is_taken:
        server.create(layer=layer, traffic=60)
    revision = server.change(key, status="stopped")["revision"]
    if is_taken:
        resume = {"revision": revision, "status": "running"}
        assert "other users" in server.admin.patch(f"/v1/experiments/{key}", json=resume).text
    shown = preview(editor, key, "status/resume")
    assert ("This starts phase 2. It no longer has the buckets" in text(shown)) == is_taken
    save(editor, shown)
    assert stored(server, key)["phase"] == 1 + is_taken
    assert (server.groups(key, USERS[:300]) != groups) == is_taken


def test_history_names_each_act_and_keeps_its_reason(sqlite_server, staff):
    server, editor = sqlite_server, staff("editor")
    holdout = new(server, "holdouts", traffic=5)
    key = server.create(status="draft", holdout=holdout)["key"]
    for status in ("running", "paused", "running"):
        server.change(key, status=status)
    server.change(key, traffic=10)
    form = fields(editor.get(f"/experiments/{key}/qa"))
    assert "reason" in form
    editor.post(f"/experiments/{key}/overrides", data=form | {"user_id": "qa", "reason": "Demo"})
    save(editor, editor.submit(f"/holdouts/{holdout}/edit", traffic="6", reason="Power", do="save"))
    for status in ("stopped", "archived", "stopped"):
        server.change(key, status=status)
    shown = text(editor.get(f"/experiments/{key}/history"))
    acts = ["restored", "archived", "stopped", "resized the holdout of", "changed the overrides of"]
    acts += ["ramped", "resumed", "paused", "started", "created"]
    assert re.findall(f"({'|'.join(acts)}|changed) it ", shown) == acts
    assert re.search("holdout of it .* Power .* overrides of it .* Demo", shown)


def snippets_of(server, editor, targeting, **settings):
    key = server.create(targeting=targeting, **settings)["key"]
    page = editor.get(f"/experiments/{key}/code").text
    found = re.findall(r"<pre[^>]*><code[^>]*>(.*?)</code>", page, re.DOTALL)
    return key, list(map(html.unescape, found))


def run(server, *command):
    env = os.environ | {"ASSIGN_TOKEN": server.service.token}
    return subprocess.check_output(command, env=env, cwd=JS, text=True)


def test_the_snippets_print_a_group_and_record_nothing(sqlite_server, staff):
    server = sqlite_server
    targeting = [condition("app", "version_gte", "2.1"), condition("app", "version_lt", "3")]
    targeting += [condition("__proto__", "in", ["a"]), condition("org", "eq", 2**53 + 1)]
    key, (python, curl, script, _) = snippets_of(server, staff("editor"), targeting, traffic=5)
    # Left alone, a client whose server is slow to answer starts with no config.
    python = python.replace('_TOKEN"])', f'_TOKEN"], start_timeout={WAIT_SECONDS})')
    script = script.replace("_TOKEN)", f"_TOKEN, {{ startTimeoutSeconds: {WAIT_SECONDS} }})")
    for command in (
        (sys.executable, "-c", python),
        ("bash", "-c", curl),
        node_command("--input-type=module", "-e", script),
    ):
        assert re.search("control|treatment", run(server, *command)), command
    assert not any(answer(server.admin.get(f"/v1/experiments/{key}/health"))["users"].values())
    assert not re.search(r"^\s*client\.track", python, re.MULTILINE)


@pytest.mark.parametrize(
    "targeting",
    [
        [condition("app", "version_gt", "2.1"), condition("app", "version_lt", "2.2")],
        [condition("score", "gt", 0), condition("score", "lt", 1), condition("ban", "not_exists")],
        [condition("joined", "after", "2025-07-17"), condition("joined", "before", "2025-07-18")],
        [condition("user.plan", "in", ["pro"]), condition("user.beta", "in", [True])],
        [condition("user_id", "starts_with", "staff-"), condition("tags", "contains", "beta")],
        [condition("user_id", "in", ["ann", 7]), condition("user_id", "not_in", ["ann"])],
        [condition("mail", "starts_with", "a'"), condition("mail", "ends_with", "@example.com")],
        [
            {"any": [condition("country", "in", ["US"]), condition("staff", "exists")]},
            condition("country", "not_in", ["US"]),
        ],
    ],
)
def test_the_snippets_meet_the_targeting(sqlite_server, staff, targeting):
    _, (_, curl, *_) = snippets_of(sqlite_server, staff("editor"), targeting)
    assert '"assigned"' in run(sqlite_server, "bash", "-c", curl)
