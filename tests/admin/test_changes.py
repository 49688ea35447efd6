"""Previews, history and lists, over HTTP."""

import html
import math
import re

import pytest

from assign.services.config.history import differences
from assign.services.config.snapshots import LiveConfig
from assign.services.health.clients import ClientRegister, ClientReport
from assign.stats.sample_size import Baseline, units_needed
from assign_admin.presenters.differences import readable
from tests.support.admin import fields, person
from tests.support.servers import HALVES, answer, unique


def text(response):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", response.text)).split())


def stored(server, key, kind="experiments"):
    return answer(server.admin.get(f"/v1/{kind}/{key}"))


@pytest.mark.parametrize(
    ("path", "typed", "effect"),
    [
        ("ramp", {"traffic": "80"}, "Enter 30% Leave 0% Change group 0%"),
        ("reweight", {"groups[0].weight": "40", "groups[1].weight": "60"}, "Change group 5%"),
        ("stop", {"winner": "control", "conclusion": "No"}, "Enter 50% Leave 0% Change group 25%"),
        ("edit", {"traffic": "10"}, "Enter 0% Leave 40%"),
        ("edit", {"groups[1].payload": "2"}, "Everyone in treatment gets the new payload"),
        ("restart", {"previewed": ""}, "Enter 25% Leave 25% Change group 12.5%"),
        ("status/archive", {"previewed": ""}, "Leave 50%"),
    ],
)
def test_a_change_is_saved_only_after_its_preview(sqlite_server, staff, path, typed, effect):
    key, editor = sqlite_server.create(traffic=50)["key"], staff("editor")
    url = f"/experiments/{key}/{path}"
    preview = editor.submit(url, typed, do="save")
    assert effect in text(preview)
    assert stored(sqlite_server, key)["revision"] == 1
    assert editor.post(url, data=fields(preview) | {"do": "save"}).status_code == 303
    assert stored(sqlite_server, key)["revision"] == 2


def test_a_preview_does_not_outlive_a_colleagues_change(sqlite_server, staff):
    key, editor = sqlite_server.create()["key"], staff("editor")
    url = f"/experiments/{key}/reweight"
    previewed = fields(editor.submit(url, {"groups[0].weight": "10"}, do="look"))
    sqlite_server.change(key, groups=[HALVES[1] | {"weight": 70}, HALVES[0]], confirm_moves=True)
    refused = editor.post(url, data=previewed | {"do": "save"})
    assert refused.status_code == 409
    editor.post(url, data=fields(refused) | {"do": "save"})
    weights = [(group["key"], group["weight"]) for group in stored(sqlite_server, key)["groups"]]
    assert weights == [("treatment", 70), ("control", 10)]


def test_a_stale_decision_keeps_the_colleagues_winner(sqlite_server, staff):
    key, editor = sqlite_server.create()["key"], staff("editor")
    url = f"/experiments/{key}/stop"
    typed = fields(editor.get(url)) | {"conclusion": "Mine"}
    sqlite_server.change(key, status="stopped", winner="treatment")
    previewed = fields(editor.post(url, data=typed | {"do": "look"}))
    refused = editor.post(url, data=previewed | {"do": "save"})
    assert refused.status_code == 409
    editor.post(url, data=fields(refused) | {"do": "save"})
    after = stored(sqlite_server, key)
    assert (after["winner"], after["conclusion"]) == ("treatment", "Mine")


def test_a_holdout_is_previewed_and_a_stale_form_keeps_the_other_change(sqlite_server, staff):
    key, editor = unique(), staff("editor")
    editor.submit("/new-holdout", key=key, traffic="5", unit="user_id")
    assert stored(sqlite_server, key, "holdouts")["unit"] == "user_id"
    member, url = sqlite_server.create(holdout=key)["key"], f"/holdouts/{key}/edit"
    stale = fields(editor.get(url)) | {"description": "Mine", "do": "save"}
    preview = editor.submit(url, traffic="12", do="save")
    assert "Newly kept out 7%" in text(preview)
    assert member in text(preview)
    assert stored(sqlite_server, key, "holdouts")["traffic"] == 5
    editor.post(url, data=fields(preview) | {"do": "save"})

    refused = editor.post(url, data=stale)
    assert refused.status_code == 409
    editor.post(url, data=fields(refused) | {"do": "save"})
    holdout = stored(sqlite_server, key, "holdouts")
    assert (holdout["traffic"], holdout["description"]) == (12, "Mine")
    assert editor.act(f"/holdouts/{key}/delete").status_code == 409


def test_a_layer_is_edited_refuses_more_than_it_has_and_is_deleted(sqlite_server, staff):
    key, editor = unique(), staff("editor")
    editor.submit("/new-layer", key=f"{key}-b2b", unit=" account_id ")
    editor.submit("/new-layer", key=key)
    units = [stored(sqlite_server, each, "layers")["unit"] for each in (f"{key}-b2b", key)]
    assert units == ["account_id", None]
    stale = fields(editor.get(f"/layers/{key}/edit"))
    editor.submit(f"/layers/{key}/edit", description="First")
    refused = editor.post(f"/layers/{key}/edit", data=stale)
    assert (refused.status_code, fields(refused)["description"]) == (409, "First")
    members = [sqlite_server.create(layer=key, traffic=traffic)["key"] for traffic in (60, 10)]
    assert "First Edit 30% of the traffic is free" in text(editor.get(f"/layers/{key}"))
    ramp = editor.submit(f"/experiments/{members[1]}/ramp", traffic="41", do="save")
    assert "The layer has room for 40% of traffic." in text(ramp)
    for member in members:
        sqlite_server.change(member, layer=None)
    editor.act(f"/layers/{key}/delete")
    assert editor.get(f"/layers/{key}").status_code == 404


def test_the_list_is_searched_and_paged(sqlite_server, staff):
    word = unique("Straße")
    keys = [sqlite_server.create(owner=f"team {word}")["key"] for _ in range(22)]
    sqlite_server.change(keys[0], status="archived")

    def listed(**query):
        response = staff("reviewer").get("/", params={"q": f"{word.upper()} team"} | query)
        return re.findall(r'row-link" href="/admin/experiments/([^"]+)', response.text)

    assert listed() + listed(page=2) == keys[:0:-1]
    assert listed(status="archived") == keys[:1]


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"start_at": "2999-01-01T09:30:00Z"}, "Users get groups from 1 Jan 2999, 09:30 UTC"),
        ({"end_at": "2001-01-01T00:00:00Z"}, "Its schedule has ended"),
    ],
)
def test_an_experiment_outside_its_schedule_is_not_called_running(
    sqlite_server, staff, settings, said
):
    page = text(staff("reviewer").get(f"/experiments/{sqlite_server.create(**settings)['key']}"))
    assert said in page
    assert "Running" not in page
    assert "Edit" not in page


@pytest.mark.parametrize(
    ("action", "typed"),
    [
        ("ramp", {"traffic": "80", "reason": "Errors are flat"}),
        ("reweight", {"groups[1].weight": "60"}),
        ("stop", {"winner": "control", "conclusion": "An hour of careful writing"}),
    ],
)
def test_what_was_typed_outlives_a_colleagues_archiving(sqlite_server, staff, action, typed):
    key, editor = sqlite_server.create(traffic=50)["key"], staff("editor")
    url = f"/experiments/{key}/{action}"
    page = editor.submit(url, typed, do="look")
    sqlite_server.change(key, status="archived")
    for _ in range(2):
        page = editor.post(url, data=fields(page) | {"do": "save"})
        assert page.status_code == 409
        assert "as its status is archived" in text(page)
        assert typed.items() <= fields(page).items()
    assert stored(sqlite_server, key)["revision"] == 2


def test_an_archived_experiment_is_restored_once(sqlite_server, staff):
    key = sqlite_server.create(status="archived", winner="control")["key"]
    staff("editor").submit(f"/experiments/{key}/status/restore", do="save")
    assert sqlite_server.groups(key, ["u"]) == ["control"]
    assert staff("editor").get(f"/experiments/{key}/status/restore").status_code == 409


def test_health_shows_earlier_phases_and_troubled_clients(sqlite_server, staff):
    key = sqlite_server.create()["key"]
    answer(sqlite_server.service.post("/v1/assign", json={"experiment": key, "user_id": "u"}))
    staff("editor").submit(f"/experiments/{key}/restart", do="save")
    report = ClientReport(
        id=key, sequence=1, name="kiosk", host="h", version="1", dropped_exposures={key: 1_200}
    )
    with sqlite_server.database() as database:
        ClientRegister(database, LiveConfig(database)).note(report)
    url = f"/experiments/{key}/health"
    latest = text(staff("reviewer").get(url))
    assert "Nobody has been exposed in this phase" in latest
    assert "dropped 1,200 exposures" in latest
    assert "kiosk SDK 1 · h Out of date" in latest
    assert "Exposed users 1 Each" in text(staff("reviewer").get(url, params={"phase": 1}))


def test_the_calculator_plans_an_average_over_unequal_groups(staff):
    query = {"metric": "mean", "baseline": "40", "deviation": "50", "weights": "2:1:1"}
    sizes = units_needed(Baseline(40, 50**2), 0.1, [2, 1, 1])
    page = text(staff("reviewer").get("/calculator", params=query | {"traffic": "10"}))
    assert " + ".join(f"{size:,}" for size in sizes) in page
    assert f"Duration {math.ceil(sum(sizes) / 1_000)} days" in page


def test_a_lookup_says_when_it_lacks_attributes(sqlite_server, staff):
    key = sqlite_server.create(targeting=[{"attribute": "plan", "op": "exists"}])["key"]
    for attributes, is_said in (("", True), ("country = US", False)):
        query = {"user_id": "u", "q": key, "attributes": attributes}
        page = text(staff("reviewer").get("/lookup", params=query))
        assert ("Not targeted" in page, "you gave no attributes" in page) == (True, is_said)


def test_a_lookup_explains_a_past_time(sqlite_server, staff):
    created = sqlite_server.create(groups=[HALVES[0]])
    sqlite_server.change(created["key"], status="paused")
    query = {"user_id": "9007199254740993", "q": created["key"]}
    assert "No group It is paused" in text(staff("reviewer").get("/lookup", params=query))
    then = staff("reviewer").get("/lookup", params=query | {"at": created["created_at"]})
    assert "control Assigned by the salt Never exposed" in text(then)


@pytest.mark.parametrize(
    ("before", "after", "lines"),
    [
        ({"traffic": 10}, {"traffic": 12.5}, [("Traffic", "10%", "12.5%")]),
        (
            {"groups": [{"key": "a", "name": "", "weight": 1, "payload": {"x": {"y": 1}, "z": 0}}]},
            {"groups": [{"key": "a", "name": "", "weight": 1, "payload": {"x": {"y": True}}}]},
            [("Payload of a › x › y", "1", "true"), ("Payload of a › z", "0", "")],
        ),
        (
            {"targeting": []},
            {"targeting": [{"any": [{"attribute": a, "op": "lt", "value": 2} for a in "ab"]}]},
            [("Targeting", "", "(a < 2 or b < 2)")],
        ),
        (
            {"hypothesis": "a" * 900 + "b"},
            {"hypothesis": "a" * 900 + "c"},
            [("Hypothesis", "…" + "a" * 40 + "b", "…" + "a" * 40 + "c")],
        ),
    ],
)
def test_differences_name_only_what_changed(before, after, lines):
    assert readable(differences(before, after)) == lines


def test_odd_input_in_any_field_is_no_server_error(server):
    admin = person(server, "admin")
    condition = {"attribute": "n", "op": "gt", "value": 1}
    base = f"/experiments/{server.create(targeting=[condition])['key']}"
    odd = ["\0", "9" * 300, "0001-01-01T00:00", "9999-12-31T23:59:59", "1e-320", '["\\ud800"]']
    queries = {
        "/": "q page",
        "/lookup": "user_id at attributes",
        "/calculator": "baseline change power weights traffic",
        "/history": "kind before",
        f"{base}/qa": "user attribute.n",
        f"{base}/health": "phase",
    }
    for url, names in queries.items():
        usual = {"user_id": "u", "user": "u", "q": base.rpartition("/")[2]}
        for name in names.split():
            for value in odd:
                assert admin.get(url, params=usual | {name: value}).status_code < 500, (url, name)
    forms = ("/new-experiment", "/new-layer", "/new-holdout", "/people", "/tokens", f"{base}/edit")
    for url in (*forms, f"{base}/ramp", f"{base}/reweight", f"{base}/stop"):
        usual = fields(admin.get(url))
        for value in odd:
            sent = dict.fromkeys(usual, value) | {"csrf": usual["csrf"], "do": "save"}
            assert admin.post(url, data=sent).status_code < 500, (url, value)
    for path in ("/layers/%00", "/holdouts/%00", "/join?code=%00", "/new-experiment?from=%00"):
        assert admin.get(path).status_code == 404
    for path in ("/people/%00/disable", "/tokens/%00/revoke"):
        assert admin.act(path).status_code == 404
