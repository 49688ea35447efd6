"""A real provider, and two replicas on PostgreSQL that take a sign-in's requests in turn."""

import re
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from playwright.sync_api import expect
from sqlalchemy import select

from assign.store.access.sessions import sessions
from tests.support.admin import (
    PASSWORD,
    PHONE,
    Visitor,
    check_accessible,
    fields,
    follow,
    invitation_url,
)
from tests.support.openid import SignOn
from tests.support.servers import Server, answer, unique
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def site(tmp_path_factory, postgres):
    folder, store = tmp_path_factory.mktemp("sign-on"), postgres.create_database()
    with (
        SignOn(folder) as site,
        Server(folder / "first", store, env=site.env) as site.server,
        Server(folder / "second", store, env=site.env) as second,
    ):
        site.proxy.upstreams += [site.server.port, second.port]
        yield site


def role_of(visitor):
    shown = re.search(r"@example.com · (\w+)", visitor.get("/account").text)
    return shown and shown[1].lower()


def assert_refused(visitor, cause):
    assert visitor.answer.status_code == 403
    assert cause in visitor.answer.text
    assert role_of(visitor) is None


def test_it_is_off_until_set_up(sqlite_server):
    visitor = Visitor(sqlite_server)
    assert "single sign-on" not in visitor.get("/sign-in").text
    assert [visitor.get(path).status_code for path in ("/sso", "/sso/callback")] == [404, 404]


def test_in_a_browser_from_a_deep_link_to_a_form_that_outlasts_its_session(site, browser):
    def end_sessions():
        with site.server.database() as database, database.write() as connection:
            ends = max(connection.scalars(select(sessions.c.expires_at)))
            connection.execute(sessions.update().values(expires_at=datetime.now(UTC)))
        assert timedelta(minutes=50) < ends - datetime.now(UTC) <= timedelta(hours=1)

    key, subject = site.server.create()["key"], site.user(groups=["Growth Team", "reviewers"])
    with browser.new_context(ignore_https_errors=True, viewport=PHONE) as context:
        page, form = context.new_page(), f"{site.url}/admin/experiments/{key}/edit"
        page.goto(form)
        check_accessible(page)
        follow(page.get_by_role("link", name="Sign in with single sign-on"))
        page.get_by_label("User").fill(subject)
        follow(page.get_by_role("button", name="Go"))
        page.get_by_label("Hypothesis").fill("Typed slowly")

        end_sessions()
        follow(page.get_by_role("button", name="Save changes"))
        with context.expect_page() as opened:
            page.get_by_role("link", name="Sign in, in a new tab").click()
        expect(opened.value.get_by_role("heading", name="Experiments")).to_be_visible()
        follow(page.get_by_role("button", name="Continue with the form"))
        follow(page.get_by_role("button", name="Send the form"))
        saved = answer(site.server.admin.get(f"/v1/experiments/{key}"))
        assert saved["hypothesis"] == "Typed slowly"

        end_sessions()
        page.goto(form)  # With no click, as the provider still knows them.
        expect(page.get_by_label("Hypothesis")).to_be_visible()

        site.user(subject, groups=[])
        end_sessions()
        page.goto(form)
        expect(page.get_by_role("alert")).to_contain_text("in no group")
        check_accessible(page)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"forged": {"nonce": "another"}}, "nonce"),
        ({"forged": {"iss": "https://other.example"}}, "iss"),
        ({"forged": {"aud": "another-app"}}, "aud"),
        ({"forged": {"aud": "another-app", "azp": "assign"}}, "aud"),
        ({"forged": {"exp": 1_000_000_000}}, "expired"),
        ({"forged": {"sub": "another"}}, "sub does not match"),
        ({"forged": {}, "isForgedByStranger": True}, "signature"),
    ],
)
def test_a_wrong_id_token_signs_nobody_in(site, fault, cause):
    subject = site.user(groups=["admins"])
    try:
        site.control(**fault)
        refused = site.sign_in(subject)
        site.control(forged={}, isForgedByStranger=False)
        assert role_of(site.sign_in(subject)) == "admin"
    finally:
        site.control(forged=None, isForgedByStranger=False)
    assert_refused(refused, "answer does not sign you in")
    assert cause in re.search(r'role="alert".*', refused.answer.text)[0]


def test_an_answer_is_good_only_for_the_attempt_that_asked_for_it(site):
    subject, visitor = site.user(groups=["editors"]), Visitor(site)

    def way_back():
        return httpx.URL(site.way_back(visitor, subject))

    urls = [way_back() for _ in range(6)]
    for url, name, value, cause in [
        (urls[0], "state", urls[0].params["state"][:-1] + "x", "its state"),
        (urls[1], "state", "; é\n", "did not begin in this browser"),
        (urls[2], "iss", "https://other.example", "another issuer"),
        (urls[3], "code", urls[4].params["code"], "invalid_grant"),
    ]:
        visitor.answer = visitor.get(url.copy_set_param(name, value))
        assert_refused(visitor, cause)
    assert Visitor(site).get(urls[5]).status_code == 403
    assert [visitor.get(urls[5]).status_code for _ in ("once", "back")] == [303, 303]
    assert role_of(visitor) == "editor"
    assert "refresh" in Visitor(site, cookies=_without_session(visitor)).get("/sign-in").headers
    visitor.act("/sign-out")
    assert "refresh" not in visitor.get("/sign-in").headers


def _without_session(visitor):
    return {each.name: each.value for each in visitor.cookies.jar if "session" not in each.name}


def test_an_address_takes_no_account_unless_verified_and_free(site):
    email = f"{unique()}@example.com"
    invitation_url(site.server, "admin", email)
    for mark in (False, "false", None):
        stranger = site.user(email=email, email_verified=mark, groups=["editors"])
        assert_refused(site.sign_in(stranger), "has not verified")
    owner = site.user(email=email.upper(), groups=["reviewers"])
    assert role_of(site.sign_in(owner)) == "reviewer"
    successor = site.user(email=email, groups=["editors"])
    assert_refused(site.sign_in(successor), "belongs to another")

    site.user(owner, email="renamed@example.com", email_verified=False)
    renamed, admin = site.sign_in(owner), site.person("admin")
    assert email in renamed.get("/account").text
    listed = admin.get("/people").text
    path = re.search(r'action="/admin(/people/\w+)/unlink', listed[listed.index(email) :])[1]
    assert admin.act(f"{path}/role", role="admin").status_code == 409
    admin.act(f"{path}/unlink")
    assert (role_of(renamed), role_of(site.sign_in(successor))) == (None, "editor")
    admin.act(f"{path}/disable")
    assert_refused(site.sign_in(successor), "is disabled")


def test_rights_and_tokens_go_with_the_group(site):
    def working():
        site.server.settle()
        return {
            role
            for role, token in made.items()
            if site.server.admin.get(
                "/v1/config", headers={"Authorization": f"Bearer {token}"}
            ).status_code
            != 401
        }

    laptop, made = site.person("admin"), {}
    for role in ("admin", "editor", "service"):
        page = laptop.act("/tokens", name=unique(), role=role).text
        made[role] = re.search(r"assign_\w+_\w{64}", page)[0]
    assert working() == set(made)
    site.user(laptop.subject, groups="editors")
    assert role_of(site.sign_in(laptop.subject)) == role_of(laptop) == "editor"
    assert working() == {"editor", "service"}
    site.user(laptop.subject, groups=["sales"])
    assert_refused(site.sign_in(laptop.subject), "in no group")
    assert (role_of(laptop), working()) == (None, {"service"})
    assert "In no group" in site.person("admin").get("/people").text
    site.user(laptop.subject, groups=["reviewers"])
    assert role_of(site.sign_in(laptop.subject)) == "reviewer"


def test_passwords_are_off(site):
    visitor, admin = Visitor(site), site.person("admin")
    assert site.server.setup_link() is None
    assert 'type="password"' not in visitor.get("/sign-in").text + admin.get("/account").text
    typed = fields(visitor.get("/rescue")) | {"email": admin.email, "password": PASSWORD}
    assert [visitor.post(path, data=typed).status_code for path in ("/sign-in", "/join")] == [
        403
    ] * 2
    assert admin.act("/people", email="new@example.com", role="admin").status_code == 403


def test_a_new_key_counts_at_once(site):
    for _ in range(2):
        site.control(rotate=True)
        assert role_of(site.person("reviewer")) == "reviewer"


def test_a_provider_that_hangs_holds_up_nothing_else_and_the_command_line_lets_one_in(site):
    printed = site.server.cli("account", "rescue", "operator@example.com", "--role", "admin")
    link, asked = printed.stdout.strip(), len(site.provider.access_log)
    direct, rescued = Visitor(site.server), Visitor(site)
    site.control(hangs=True)
    try:
        # Four ask the provider, and four wait their turn. A third round could wait too long.
        with ThreadPoolExecutor(8) as threads:
            waiting = [threads.submit(direct.get, "/sso") for _ in range(8)]
            eventually(lambda: len(site.provider.access_log) >= asked + 4)
            assert site.server.create()["status"] == "running"
            assert sum(each.done() for each in waiting) < 8  # Other requests have 8 threads.
            rescued.open(link)
            assert role_of(rescued) == "admin"
            site.control(hangs=False)
        failed = [each.result() for each in waiting if each.result().status_code != 303]
    finally:
        site.control(hangs=False)
    assert {(each.status_code, "account rescue" in each.text) for each in failed} == {(503, True)}
    assert Visitor(site).open(link).status_code == 404
