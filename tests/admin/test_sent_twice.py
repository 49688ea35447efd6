"""Double clicks and reloads."""

import re
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect
from sqlalchemy import text

import assign_admin
from tests.support.admin import PASSWORD, Visitor, fields, invitation_url, next_page, person
from tests.support.reviews import experiment_with_events
from tests.support.servers import answer, unique

ONCE = "sent twice, and done once"


def twice(visitor, url, page=None, **changes):
    """Both copies leave before either is answered, so both have the same cookies."""
    data = fields(visitor.open(page or url)) | changes
    copies = [visitor.build_request("POST", url, data=data) for _ in range(2)]
    with httpx.Client(timeout=30) as client, ThreadPoolExecutor(2) as pool:
        return list(pool.map(client.send, copies))


def assert_done_once(replies):
    assert [reply.status_code for reply in replies] == [303, 303]
    assert len({reply.headers["location"] for reply in replies}) == 1
    assert sum("done once" in reply.headers.get("set-cookie", "") for reply in replies) == 1


@pytest.mark.parametrize(("status", "action"), [("draft", "status/start"), ("running", "restart")])
def test_a_step_is_taken_once(sqlite_server, staff, status, action):
    key = sqlite_server.create(status=status)["key"]
    assert_done_once(twice(staff("editor"), f"/experiments/{key}/{action}", do="save"))
    assert answer(sqlite_server.admin.get(f"/v1/experiments/{key}"))["revision"] == 2


def test_an_experiment_is_created_once(staff):
    assert_done_once(twice(staff("editor"), "/new-experiment", key=unique(), do="save"))


def test_a_draw_is_frozen_once(sqlite_server, staff):
    key = experiment_with_events(sqlite_server)
    assert_done_once(twice(staff("editor"), f"/experiments/{key}/draws/new", title="Once"))
    [draw] = answer(sqlite_server.admin.get(f"/v1/experiments/{key}/draws"))["draws"]
    assert answer(sqlite_server.admin.get(f"/v1/draws/{draw['id']}/review"))["title"] == "Once"


def test_a_form_that_changes_the_session_leaves_its_sender_signed_in(sqlite_server):
    visitor, link = Visitor(sqlite_server), invitation_url(sqlite_server, "editor")
    joined = twice(visitor, link, name="Test Person", password=PASSWORD)
    assert_done_once(joined)
    visitor.cookies = joined[1].cookies
    change = {"current_password": PASSWORD, "password": f"new {PASSWORD}"}
    data = fields(visitor.get("/account")) | change
    copies = [visitor.build_request("POST", "/account", data=data) for _ in range(2)]
    assert_done_once(list(map(visitor.send, copies)))
    assert visitor.get("/account").status_code == 200


def test_the_same_values_in_a_new_form_are_a_new_request(staff):
    name = unique()
    pages = [staff("admin").submit("/tokens", name=name).text for _ in range(2)]
    assert len({re.search(r"ASSIGN_TOKEN=(\w+)", page)[1] for page in pages}) == 2


def test_a_reload_shows_the_same_token_and_later_none(sqlite_server, staff, open_page):
    page, name = open_page(sqlite_server, staff("admin")), unique()
    page.goto("tokens")
    page.get_by_label("Name", exact=True).fill(name)
    with next_page(page):
        page.get_by_role("button", name="Create token").dblclick()
    shown = page.locator(".snippet code").inner_text()
    page.reload()
    assert page.locator(".snippet code").inner_text() == shown
    expect(page.get_by_role("status")).to_contain_text(ONCE)
    with sqlite_server.database() as database, database.write() as connection:
        earlier = f"{datetime.now(UTC) - timedelta(minutes=6):%Y-%m-%d %H:%M:%S}"
        connection.execute(text("UPDATE receipts SET created_at = :time"), {"time": earlier})
    page.reload()
    expect(page.get_by_role("heading")).to_have_text("Already done")
    listed = answer(sqlite_server.admin.get("/v1/tokens"))["tokens"]
    assert [token["name"] for token in listed].count(name) == 1


def test_a_reload_leaves_the_reset_link_working(sqlite_server, staff, open_page):
    page, email = open_page(sqlite_server, staff("admin")), person(sqlite_server, "editor").email
    page.goto("people")
    form = page.get_by_role("row").filter(has_text=email).locator("form[action$='/reset']")
    with next_page(page):
        form.evaluate("form => form.requestSubmit()")
    link = page.locator(".snippet code").inner_text()
    page.reload()
    assert page.locator(".snippet code").inner_text() == link
    assert link[-64:].encode() not in (sqlite_server.data_dir / "assign.db").read_bytes()
    Visitor(sqlite_server).join(link)


def test_no_form_posts_without_the_fields_that_guard_it():
    for template in Path(assign_admin.__file__).parent.rglob("*.html"):
        for form in re.findall(r'<form method="post".*?</form>', template.read_text(), re.S):
            assert "csrf(" in form, template
            assert "opened(" not in form, f"{template}: a form with a revision needs forms.post"
