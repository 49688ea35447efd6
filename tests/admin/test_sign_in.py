"""Signing in, over HTTP."""

import re
from contextlib import closing

import pytest
from playwright.sync_api import expect

from tests.support.admin import (
    PASSWORD,
    Visitor,
    check_accessible,
    fields,
    follow,
    invitation_url,
    person,
)
from tests.support.https_proxy import HttpsProxy, write_certificate
from tests.support.servers import Server, answer


def test_two_servers_on_one_store_share_the_setup_sessions_and_limit(tmp_path):
    store = f"sqlite:///{tmp_path}/assign.db"
    with Server(tmp_path / "first", store) as first, Server(tmp_path / "second", store) as second:
        link, later_link = first.setup_link(), second.setup_link()
        admin = Visitor(first)
        admin.submit(link, email="admin@example.com", name="Admin", password=PASSWORD)
        assert admin.get(f"{second.url}/admin/people").status_code == 200
        assert [Visitor(first).open(used).status_code for used in (link, later_link)] == [404, 404]

        guessers = [Visitor(first), Visitor(second)] * 6
        statuses = [one.sign_in("admin@example.com", "wrong").status_code for one in guessers]
        assert statuses == [422] * 10 + [429] * 2

        reset = first.cli("account", "reset-password", "ADMIN@example.com", "--url", second.url)
        assert admin.get("/people").status_code == 303
        assert Visitor(second).join(reset.stdout.strip()).get("/people").status_code == 200
        second.kill()
        assert second.start().setup_link() is None


def test_the_command_line_invites_and_lists(sqlite_server):
    invite = ("account", "invite", "cli@example.com", "--role", "reviewer", "--url")
    Visitor(sqlite_server).join(sqlite_server.cli(*invite, sqlite_server.url).stdout.strip())
    listed = sqlite_server.cli("account", "list").stdout
    assert re.search(r"cli@example.com +Test Person +reviewer +active", listed)


def test_an_admins_changes_to_a_person_hold_at_once(sqlite_server, staff):
    admin, member = staff("admin"), person(sqlite_server, "reviewer")
    listed = admin.get("/people").text
    path = re.search(r'action="/admin(/people/\w+)/role', listed[listed.index(member.email) :])[1]
    admin.act(f"{path}/role", role="editor")
    assert member.get("/new-layer").status_code == 200
    admin.act(f"{path}/disable")
    assert member.sign_in(member.email).status_code == 422
    admin.act(f"{path}/enable")
    assert member.sign_in(member.email).status_code == 303
    link = re.search(r"http[^<\s]+/join[^<]+", admin.act(f"{path}/reset").text)[0]
    assert member.sign_in(member.email).status_code == 422
    assert member.join(link).get("/").status_code == 200


def test_a_new_password_or_signing_out_ends_sessions(server):
    laptop, phone = person(server, "reviewer"), Visitor(server)
    before = dict(phone.get("/sign-in").cookies)
    assert phone.sign_in(laptop.email).status_code == 303
    assert Visitor(server, cookies=before).get("/").status_code == 303
    wrong = laptop.submit("/account", current_password="wrong", password="a" * 12)
    assert "This is not your password." in wrong.text
    assert "a" * 12 not in wrong.text
    laptop.submit("/account", current_password=PASSWORD, password="a" * 12)
    assert (laptop.get("/").status_code, phone.get("/").status_code) == (200, 303)
    copied = Visitor(server, cookies=dict(laptop.cookies))
    laptop.act("/sign-out")
    assert copied.get("/").status_code == 303


def test_what_was_typed_outlasts_its_session(sqlite_server, open_page):
    editor, typed = person(sqlite_server, "editor"), 'Two\nlines & "quotes" <b>+é'
    key, page = sqlite_server.create()["key"], open_page(sqlite_server, editor)
    page.goto(f"experiments/{key}/edit")
    page.get_by_label("Hypothesis").fill(typed)
    editor.act("/sign-out")
    follow(page.get_by_role("button", name="Save changes"))
    for password in ("wrong", PASSWORD):
        expect(page.get_by_text("What you typed is kept")).to_be_visible()
        page.get_by_label("Email").fill(editor.email)
        page.get_by_label("Password").fill(password)
        follow(page.get_by_role("button", name="Sign in"))
    check_accessible(page)
    follow(page.get_by_role("button", name="Send the form"))
    expect(page.get_by_role("status")).to_have_text("Your changes are saved.")
    saved = answer(sqlite_server.admin.get(f"/v1/experiments/{key}"))
    assert (saved["hypothesis"], saved["revision"]) == (typed, 2)


def test_only_a_form_from_these_pages_is_kept_and_never_a_password(sqlite_server, staff):
    here, elsewhere = {"Origin": sqlite_server.url}, {"Origin": "https://example.com"}
    for visitor in (staff("editor"), Visitor(sqlite_server)):
        for path, field, headers, is_kept in [
            ("/new-layer", "key", here, True),
            ("/new-layer", "key", elsewhere, False),
            ("/new-layer", "key", {"Sec-Fetch-Site": "same-site"}, False),
            ("/new-layer", "key", {}, False),
            ("/account", "password", here, False),
        ]:
            response = visitor.post(path, data={"csrf": "old", field: "held-x"}, headers=headers)
            assert ("held-x" in response.text) == is_kept, (path, headers)
    assert "held-x" not in Visitor(sqlite_server).get("/sign-in?held=key%3Dheld-x").text
    assert sqlite_server.admin.get("/v1/layers/held-x").status_code == 404


@pytest.mark.parametrize(
    ("asked", "given"),
    [
        ("/admin/history?kind=layer", "/admin/history?kind=layer"),
        ("https://example.com/admin/", "/admin/"),
        ("//example.com/admin/", "/admin/"),
        ("/admin/..//example.com", "/admin/"),
        ("/admin/\\example.com", "/admin/"),
        ("/admin/\r\nSet-Cookie: a=b", "/admin/"),
    ],
)
def test_signing_in_leads_only_to_these_pages(staff, asked, given):
    assert staff("editor").get("/sign-in", params={"next": asked}).headers["location"] == given


def test_admin_errors_are_pages_and_the_apis_stay_json(sqlite_server, staff):
    root = staff("admin").get(f"{sqlite_server.url}/", follow_redirects=True)
    assert (root.status_code, root.url.path) == (200, "/admin/")
    for response in (root, staff("admin").get("/nowhere"), staff("reviewer").get("/people")):
        assert response.headers["content-type"].startswith("text/html")
        assert response.headers["cache-control"] == "no-store"
        assert "default-src 'none'" in response.headers["content-security-policy"]
        assert "unsafe" not in response.headers["content-security-policy"]
    assert sqlite_server.admin.get("/v1/nowhere").json()["error"]["code"] == "not_found"
    with_cookie = staff("admin").get(f"{sqlite_server.url}/v1/experiments")
    assert with_cookie.json()["error"]["code"] == "unauthenticated"


def test_an_unknown_email_is_refused_like_a_wrong_password(sqlite_server, staff):
    visitor = Visitor(sqlite_server)
    for email in (staff("editor").email, "nobody@example.com"):
        response = visitor.sign_in(email, "wrong")
        assert "The email or the password is wrong." in response.text
        assert fields(response)["email"] == email


def test_a_links_code_reaches_no_proxys_log(sqlite_server, browser, tmp_path):
    with (
        closing(HttpsProxy(write_certificate(tmp_path / "loopback.pem"))) as proxy,
        browser.new_context(ignore_https_errors=True) as context,
    ):
        proxy.upstreams.append(sqlite_server.port)
        page, codes = context.new_page(), []
        for role in ("editor", "reviewer"):  # The second is pasted over the first.
            link = invitation_url(sqlite_server, role).replace(sqlite_server.url, proxy.url)
            codes.append(link.rpartition("=")[2])
            page.goto(link)
            expect(page.get_by_text(f"Your role is {role}")).to_be_visible()
        page.get_by_label("Name").fill("Test Person")
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_role("button", name="Save and sign in").click()
        expect(page.get_by_text("Welcome, Test Person")).to_be_visible()
    assert [line for line in proxy.access_log for code in codes if code in line] == []


def test_a_link_with_its_code_in_the_query_still_works(sqlite_server):
    visitor, link = Visitor(sqlite_server), invitation_url(sqlite_server, "editor")
    form = fields(visitor.get(link.replace("#", "?"))) | {"name": "Early", "password": PASSWORD}
    assert visitor.post("/join", data=form).status_code == 303
    assert visitor.get("/account").status_code == 200
