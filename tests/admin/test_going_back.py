"""The browser's Back button: a form's revision belongs to the values that it shows."""

import pytest
from playwright.sync_api import expect

from tests.support.admin import fields, follow
from tests.support.reviews import Draw, experiment_with_events
from tests.support.servers import HALVES, answer, unique


def country(*codes):
    return [{"attribute": "country", "op": "in", "value": list(codes)}]


def field(page, name):
    return page.locator(f'[name="{name}"]')


def save(page):
    follow(page.locator("main form .button.primary").last)


def patch(server, path, **changes):
    revision = answer(server.admin.get(path))["revision"]
    return answer(server.admin.patch(path, json={"revision": revision} | changes))


@pytest.mark.parametrize("scripts", [True, False])
def test_a_colleagues_targeting_is_not_undone(sqlite_server, staff, open_page, scripts):
    key = sqlite_server.create(status="draft", targeting=country("US"))["key"]
    path = f"/v1/experiments/{key}"
    page = open_page(sqlite_server, staff("editor"), java_script_enabled=scripts)
    page.goto(f"experiments/{key}/edit")
    field(page, "targeting[0].value").fill("US, CA")
    field(page, "groups[0].payload").fill('"mine"')
    save(page)
    groups = [HALVES[0] | {"payload": "theirs"}, HALVES[1]]
    theirs = patch(sqlite_server, path, targeting=country("DE"), groups=groups)
    page.go_back()
    field(page, "name").fill("Renamed")
    save(page)
    now = answer(sqlite_server.admin.get(path))
    assert (now["targeting"], now["groups"]) == (theirs["targeting"], theirs["groups"])
    if scripts:
        expect(page.locator("main")).to_contain_text("colleague changed this too")
        expect(field(page, "name")).to_have_value("Renamed")
    else:
        assert now["name"] == "Renamed"


def layer(server):
    answer(server.admin.post("/v1/layers", json={"key": (key := unique())}), 201)
    return f"layers/{key}/edit", f"/v1/layers/{key}", "description"


def holdout(server):
    answer(server.admin.post("/v1/holdouts", json={"key": (key := unique()), "traffic": 5}), 201)
    return f"holdouts/{key}/edit", f"/v1/holdouts/{key}", "description"


def review(server):
    draw = Draw(server, experiment_with_events(server))
    return f"draws/{draw.id}/settings", f"{draw.path}/review", "instructions"


def decision(server):
    key = server.create()["key"]
    return f"experiments/{key}/stop", f"/v1/experiments/{key}", "conclusion"


@pytest.mark.parametrize("make", [layer, holdout, review, decision])
def test_every_form_with_a_revision_shows_the_conflict(sqlite_server, staff, open_page, make):
    url, path, name = make(sqlite_server)
    page = open_page(sqlite_server, staff("editor"))
    page.goto(url)
    field(page, name).fill("mine")
    save(page)
    assert answer(sqlite_server.admin.get(path))[name] == "mine"
    patch(sqlite_server, path, **{name: "theirs"})
    page.go_back()
    expect(field(page, name)).to_have_value("mine")
    field(page, name).fill("mine, again")
    save(page)
    assert answer(sqlite_server.admin.get(path))[name] == "theirs"
    expect(page.locator("main")).to_contain_text("colleague changed this too")


@pytest.mark.parametrize("first_traffic", ["40", "400"], ids=["at once", "after an error"])
def test_back_from_the_review_keeps_every_edit(sqlite_server, staff, open_page, first_traffic):
    key = sqlite_server.create()["key"]
    page = open_page(sqlite_server, staff("editor"))
    page.goto(f"experiments/{key}/edit")
    page.get_by_role("button", name="Add a condition").click()
    typed = {"name": "New", "hypothesis": "Why", "targeting[0].attribute": "country"}
    typed |= {"targeting[0].value": "US", "groups[1].weight": "70", "traffic": first_traffic}
    for name, text in typed.items():
        field(page, name).fill(text)
    field(page, "targeting[0].op").select_option("not_in")
    save(page)
    if first_traffic == "400":
        field(page, "traffic").fill("40")
        save(page)
    expect(page.get_by_role("heading", level=1)).to_have_text("Review your changes")
    page.go_back()
    for name, text in (typed | {"traffic": "40", "targeting[0].op": "not_in"}).items():
        expect(field(page, name)).to_have_value(text)
    save(page)
    save(page)
    saved = answer(sqlite_server.admin.get(f"/v1/experiments/{key}"))
    assert (saved["name"], saved["traffic"], saved["targeting"][0]["op"]) == ("New", 40, "not_in")


def test_the_next_person_on_the_tab_does_not_get_what_was_typed(sqlite_server, staff, open_page):
    page = open_page(sqlite_server, staff("editor"))
    page.goto("new-experiment")
    field(page, "hypothesis").fill("Private")
    follow(page.get_by_role("link", name="Cancel"))
    page.wait_for_url("**/admin/experiments")
    theirs = staff("admin").cookies.items()
    page.context.add_cookies([{"name": k, "value": v, "url": sqlite_server.url} for k, v in theirs])
    page.go_back()
    expect(field(page, "hypothesis")).to_have_value("")


def test_your_own_earlier_save_is_not_called_a_colleagues(sqlite_server, staff):
    url, editor = "/" + layer(sqlite_server)[0], staff("editor")
    opened = fields(editor.get(url))
    assert editor.submit(url, description="first").status_code == 303
    page = editor.post(url, data=opened | {"description": "second"}).text
    assert "You have already saved" in page
    assert "earlier save changed this too" in page
    assert "colleague" not in page
