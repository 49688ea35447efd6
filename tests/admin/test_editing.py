"""The experiment's form: what it keeps, and what it refuses."""

import html
import json
import re

import pytest
from playwright.sync_api import expect

from tests.support.admin import fields, follow, press
from tests.support.servers import HALVES, answer, unique
from tests.support.waiting import eventually

AWKWARD = {
    "name": " two\nlines <b> ",
    "hypothesis": "\nfirst\r\nsecond\r</textarea>",
    "groups": [
        {"key": "007", "weight": 0.3334, "name": "a\r\nb", "payload": 9007199254740993},
        {
            "key": "对照 <i>",
            "weight": 1e-3,
            "payload": {"z": [1.0, True, None, "<script>"], "a": ""},
        },
        {"key": "off", "weight": 0, "payload": "null"},
    ],
    "traffic": 12.3456,
    "targeting": [
        {
            "attribute": " id",
            "op": "in",
            "value": ["007", 9007199254740993, "1", 1.0, True, "a,\n"],
        },
        {
            "any": [
                {"all": [{"attribute": "age", "op": "gte", "value": "18"}]},
                {"attribute": "path", "op": "contains", "value": " a\tb\n"},
                {"attribute": "beta", "op": "exists"},
            ]
        },
        {"attribute": "app", "op": "version_lt", "value": "1.10"},
    ],
    "overrides": [{"user_id": " 9007199254740993\n", "group": "007"}],
    "start_at": "2026-01-01T00:00:01.000001+02:00",
    "end_at": "2099-01-01T00:00:59.5Z",
    "samplers": [{"key": "now", "kind": "recent", "size": 5, "event_names": ["1", "a,b"]}],
}


def stored(server, key):
    return answer(server.admin.get(f"/v1/experiments/{key}"))


def exactly(experiment, *names):
    """As text, since `==` takes 1 for 1.0 and for true."""
    return json.dumps([experiment[name] for name in names])


def error_beside(response, name):
    found = re.search(rf'id="field-{re.escape(name)}-note" class="error">([^<]*)', response.text)
    return found and html.unescape(found[1])


def test_a_browser_changes_only_what_was_touched(sqlite_server, staff, open_page):
    before = sqlite_server.create(**AWKWARD)
    key, page = before["key"], open_page(sqlite_server, staff("editor"))
    page.goto(f"experiments/{key}/edit")
    follow(page.get_by_role("button", name="Save changes"))
    expect(page.get_by_role("status")).to_have_text("Nothing was changed.")
    assert stored(sqlite_server, key) == before

    page.goto(f"experiments/{key}/edit")
    page.get_by_label("Display name").last.fill("Off")
    page.get_by_role("button", name="Remove condition 3").last.click()
    expect(page.get_by_label("Attribute")).to_have_count(4)
    follow(page.get_by_role("button", name="Save changes"))
    follow(page.get_by_role("button", name="Back to editing"))
    page.get_by_label("Owner").focus()
    press(page, "Enter")
    follow(page.get_by_role("button", name="Confirm and save"))
    expect(page.get_by_role("status")).to_have_text("Your changes are saved.")
    before["groups"][2]["name"] = "Off"
    before["targeting"].pop()
    assert exactly(stored(sqlite_server, key), *AWKWARD, "phases") == exactly(
        before, *AWKWARD, "phases"
    )


def test_rows_that_are_slow_to_come_all_come_and_take_no_typing(sqlite_server, staff, open_page):
    page, held = open_page(sqlite_server, staff("editor")), []
    page.goto("new-experiment")
    page.route("**/new-experiment", lambda route: held.append(route))
    for button in ("Add a condition", "Add a group"):
        page.get_by_role("button", name=button).click()
    page.get_by_label("Hypothesis").focus()
    eventually(lambda: page.title() and len(held) == 2)  # Playwright hears only during a call.
    for route in held:
        route.continue_()
    for row in ("Condition 1", "Group 3"):
        expect(page.get_by_role("group", name=row)).to_be_visible()
    expect(page.get_by_label("Hypothesis")).to_be_focused()


def test_a_clone_has_the_same_settings_and_its_own_salt_and_seeds(sqlite_server, staff):
    original = sqlite_server.create(**AWKWARD)
    staff("editor").submit(f"/new-experiment?from={original['key']}", do="save")
    clone = stored(sqlite_server, f"{original['key']}-copy")
    same = ("hypothesis", "groups", "traffic", "targeting")
    assert exactly(clone, *same) == exactly(original, *same)
    assert (clone["status"], clone["overrides"], clone["start_at"]) == ("draft", [], None)
    assert clone["salt"] != original["salt"]
    (sampler,), (first,) = clone["samplers"], original["samplers"]
    assert {name for name in sampler if sampler[name] != first[name]} == {"seed", "created_at"}


@pytest.mark.parametrize(
    ("name", "typed", "message"),
    [
        ("key", "has space", "ASCII letters"),
        ("groups[1].key", "007", "listed twice"),
        ("groups[0].weight", "-1", "greater than or equal to 0"),
        ("groups[0].payload", "{oops", "valid JSON"),
        ("traffic", "150", "less than or equal to 100"),
        ("targeting[1].of[0].of[0].value", "old", "a number"),
        ("targeting[1].of[1].attribute", "", "Fill this in"),
        ("targeting[2].value", "latest", "needs a version"),
        ("layer", "deleted-meanwhile", "No layer"),
        ("end_at", "2001-01-01T00:00", "after the start"),
        ("samplers[0].size", "0", "greater than or equal to 1"),
    ],
)
def test_an_error_stands_beside_its_field_and_keeps_what_was_typed(
    sqlite_server, staff, name, typed, message
):
    url = f"/new-experiment?from={sqlite_server.create(**AWKWARD)['key']}"
    sent = fields(staff("editor").get(url)) | {"start_at": "2026-01-01T00:00", name: typed}
    response = staff("editor").post(url, data=sent | {"do": "save"})
    assert response.status_code == 422
    assert message in error_beside(response, name)
    assert fields(response) == sent


def test_a_stale_form_keeps_what_was_typed_and_the_colleagues_change(sqlite_server, staff):
    key, editor = sqlite_server.create(status="draft")["key"], staff("editor")
    url = f"/experiments/{key}/edit"
    typed = fields(editor.get(url)) | {"name": "Mine", "owner": "Me", "do": "save"}
    sqlite_server.change(key, owner="Them", traffic=30, reason="Taking over")

    refused = editor.post(url, data=typed)
    assert refused.status_code == 409
    assert "Taking over" in refused.text
    assert "colleague changed this too" in error_beside(refused, "owner")
    assert stored(sqlite_server, key)["revision"] == 2

    assert editor.post(url, data=fields(refused) | {"do": "save"}).status_code == 303
    assert exactly(stored(sqlite_server, key), "name", "owner", "traffic") == '["Mine", "Me", 30]'


def is_set(*names):
    return [{"attribute": name, "op": "exists"} for name in names]


def test_a_stale_form_merges_its_lists_with_the_colleagues(sqlite_server, staff):
    created, editor = (
        sqlite_server.create(status="draft", targeting=is_set(*"abc")),
        staff("editor"),
    )
    key, url = created["key"], f"/experiments/{created['key']}/edit"
    typed = fields(editor.submit(url, do="remove samplers[1]"))
    typed |= {"groups[0].weight": "10", "targeting[0].attribute": "mine", "do": "save"}
    sqlite_server.change(
        key,
        groups=[HALVES[1], HALVES[0] | {"payload": 1}, {"key": "third", "weight": 5}],
        targeting=is_set("a", "b", "theirs"),
        samplers=[*created["samplers"], {"key": "who", "kind": "users"}],
    )
    refused = editor.post(url, data=typed)
    assert (refused.status_code, 'class="error"' in refused.text) == (409, False)

    editor.post(url, data=fields(refused) | {"do": "save"})
    after = stored(sqlite_server, key)
    groups = [(group["key"], group["weight"], group["payload"]) for group in after["groups"]]
    assert groups == [("treatment", 50, None), ("control", 10, 1), ("third", 5, None)]
    assert after["targeting"] == is_set("mine", "b", "theirs")
    assert [sampler["key"] for sampler in after["samplers"]] == ["uniform", "who"]


@pytest.mark.parametrize(
    ("typed", "saved", "shown", "marked"),
    [
        (
            {"groups[0].weight": "10"},
            {"groups": [HALVES[0] | {"weight": 20}, HALVES[1]]},
            {"groups[0].weight": "10"},
            "changed this too",
        ),
        (
            {"groups[1].weight": "10"},
            {"groups": HALVES[:1]},
            {"groups[1].weight": "10"},
            "changed the same row",
        ),
        (
            {"groups[2].key": "new", "groups[2].weight": "1"},
            {"groups": [*HALVES, {"key": "new", "weight": 2}]},
            {"groups[2].weight": "1", "groups[3].weight": "2"},
            "changed the same row",
        ),
        (
            {"targeting[0].attribute": "mine"},
            {"targeting": is_set("theirs")},
            {"targeting[0].attribute": "mine", "targeting[1].attribute": "theirs"},
            "changed the same row",
        ),
    ],
)
def test_what_both_changed_in_a_list_is_marked(sqlite_server, staff, typed, saved, shown, marked):
    key, editor = sqlite_server.create(targeting=is_set("a"))["key"], staff("editor")
    opened = fields(editor.get(f"/experiments/{key}/edit"))
    sqlite_server.change(key, **saved, confirm_moves=True)
    refused = editor.post(f"/experiments/{key}/edit", data=opened | typed | {"do": "save"})
    assert (refused.status_code, marked in refused.text) == (409, True)
    assert shown.items() <= fields(refused).items()


def test_a_group_that_an_override_uses_cannot_go(sqlite_server, staff):
    key = sqlite_server.create(overrides={"qa": "treatment"})["key"]
    response = staff("editor").submit(f"/experiments/{key}/edit", {"groups[1].key": "b"}, do="save")
    assert "an override on the QA tab uses it" in response.text


def test_removing_a_sets_last_condition_removes_the_set(sqlite_server, staff):
    url = f"/experiments/{sqlite_server.create(**AWKWARD)['key']}/edit"
    form = fields(staff("editor").submit(url, do="remove targeting[1].of[0].of[0]"))
    inside = [form.get(f"targeting[1].of[{index}].attribute") for index in range(3)]
    assert inside == ["path", "beta", None]


def test_an_imported_experiment_keeps_its_hashing_and_conditions(sqlite_server, staff, tmp_path):
    key, users = unique(), [f"user-{number}" for number in range(200)]
    condition = {"$or": [{"plan": {"$nin": [5, None]}}, {"bot": {"$exists": False}}]}
    rule = {"variations": [False, True], "weights": [0.3334, 0.6666], "condition": condition}
    export = tmp_path / "features.json"
    export.write_text(json.dumps({"features": {key: {"defaultValue": False, "rules": [rule]}}}))
    sqlite_server.cli("import", "growthbook", export)
    sqlite_server.settle()
    before, groups = stored(sqlite_server, key), sqlite_server.groups(key, users)

    url, editor = f"/experiments/{key}/edit", staff("editor")
    form = fields(editor.submit(url, {"groups[0].name": "Old"}, do="test targeting"))
    added = f"targeting[{len(before['targeting'])}]"
    form |= {f"{added}.attribute": "bot", f"{added}.op": "not_exists", "do": "save"}
    editor.post(url, data=fields(editor.post(url, data=form)) | {"do": "save"})

    before["groups"][0]["name"] = "Old"
    before["targeting"].append({"attribute": "bot", "op": "not_exists"})
    kept = ("groups", "targeting", "phases", "traffic")
    assert exactly(stored(sqlite_server, key), *kept) == exactly(before, *kept)
    assert len(set(groups)) == 2
    assert sqlite_server.groups(key, users) == groups
    for tab in ("", "/health", "/history", "/qa?user=u", "/ramp", "/reweight", "/restart"):
        assert editor.get(f"/experiments/{key}{tab}").status_code == 200


@pytest.mark.parametrize("key", ["new", "new-experiment", "a.b:c|d~e"])
def test_any_key_has_its_pages(sqlite_server, staff, key):
    created = staff("editor").submit("/new-experiment", key=key, do="save")
    assert staff("editor").get(sqlite_server.url + created.headers["location"]).status_code == 200
    assert stored(sqlite_server, key)["groups"] == [
        g | {"payload": None, "name": ""} for g in HALVES
    ]
    again = staff("editor").submit("/new-experiment", key=key, do="save")
    assert error_beside(again, "key") == "Another experiment has this key."
