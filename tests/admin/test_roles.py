"""Walks the admin's URL map, so a new page is covered as soon as it exists."""

import re

import pytest

from assign.server.worker import Worker
from assign.settings import Settings
from assign_admin.app import create_admin
from tests.support.admin import Visitor, fields, invitation_url

# Written out here, apart from the views, so that a wrong permission on a view fails a test.
# An endpoint that is not listed must be refused to reviewers.
PUBLIC = ("static", "sign_in.sign_in", "sign_in.join", "sign_in.rescue", "single_sign_on.*")
ADMINS_ONLY = ("people.*", "tokens.*", "erasures.*", "settings.*", "webhooks.*")
OPEN_TO_REVIEWERS = (
    "calculator.index",
    "experiment.*",
    "health.index",
    "history.*",
    "holdouts.index",
    "holdouts.show",
    "home.index",
    "layers.index",
    "layers.show",
    "listing.index",
    "lookup.index",
    "metrics.index",
    "metrics.show",
    "qa.index",
    "results.*",
    "reviews.events",
    "reviews.index",
    "reviews.manifest",
    "reviews.overview",
    "sign_in.*",
    "standing.show",
)
# Modules whose every page is open to whoever may review.
REVIEWING = ("samples.*", "workbench.*", "reports.*")


def among(endpoint, names):
    return endpoint in names or f"{endpoint.partition('.')[0]}.*" in names


def may(role, endpoint):
    if among(endpoint, ADMINS_ONLY):
        return role == "admin"
    return role != "reviewer" or among(endpoint, OPEN_TO_REVIEWERS + REVIEWING)


@pytest.fixture(scope="module")
def routes(sqlite_server):
    """Each endpoint, method and path. Paths name things that do not exist, so nothing changes."""
    worker = Worker(Settings(data_dir=sqlite_server.data_dir, database_url=None))
    rules = create_admin(worker).url_map.iter_rules()
    worker.database.close()
    found = [
        (rule.endpoint, method, re.sub(r"<[^>]+>", "987654321", rule.rule))
        for rule in rules
        for method in rule.methods - {"HEAD", "OPTIONS"}
        if not among(rule.endpoint, PUBLIC)
    ]
    assert found
    return found


def test_a_stranger_is_sent_to_sign_in_from_everywhere(sqlite_server, routes):
    with Visitor(sqlite_server, headers=sqlite_server.admin.headers) as stranger:
        csrf = fields(stranger.get("/sign-in"))["csrf"]
        for endpoint, method, path in routes:
            response = stranger.request(method, path, data={"csrf": csrf})
            assert response.status_code == 303, endpoint
            assert response.headers["location"].startswith("/admin/sign-in"), endpoint


@pytest.mark.parametrize("role", ["admin", "editor", "reviewer"])
def test_a_role_is_refused_exactly_what_is_outside_it(staff, routes, role):
    csrf = fields(staff(role).get("/account"))["csrf"]
    for endpoint, method, path in routes:
        if endpoint != "sign_in.sign_out":
            response = staff(role).request(method, path, data={"csrf": csrf})
            # Another test's blind draw may be open, which is no matter of roles.
            status = 200 if "Hidden during a blind" in response.text else response.status_code
            assert status < 500, endpoint
            assert (status != 403) == may(role, endpoint), (method, endpoint, status)


def test_every_action_needs_this_sessions_csrf_token(staff, routes):
    own, other = (fields(staff(role).get("/account"))["csrf"] for role in ("admin", "editor"))
    actions = [path for _, method, path in routes if method != "GET"]
    for path in [*actions, "/sign-in", "/join", "/rescue"]:
        for data, site in [
            ({}, "same-origin"),
            ({"csrf": other}, "same-origin"),
            ({"csrf": own}, "same-site"),
        ]:
            response = staff("admin").post(path, data=data, headers={"Sec-Fetch-Site": site})
            assert response.status_code == 403, path


def test_only_admins_read_the_history_of_people_and_tokens(sqlite_server, staff):
    for role in ("admin", "editor", "reviewer"):
        visitor, client = staff(role), sqlite_server.client(role, f"{role}-who-reads")
        invitation_url(sqlite_server, "editor", f"unlisted-{role}@example.com")
        for reader, path in ((visitor, "/history"), (client, "/v1/history")):
            shown = reader.get(path)
            told = {name in shown.text for name in (f"unlisted-{role}", f"{role}-who-reads")}
            assert (shown.status_code, told) == (200, {role == "admin"}), path
            assert reader.get(path, params={"kind": "erasure"}).is_success == (role == "admin")
