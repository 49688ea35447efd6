"""Units, and experiments that are assigned elsewhere, on the admin's pages."""

import json
import re
from html import unescape

import pytest

from assign.services.config.unit_nouns import unit_noun
from tests.support.servers import answer, unique

TABS = ("", "/health", "/qa", "/code", "/history", "/edit", "/stop")


def text(response):
    assert response.status_code == 200, response.text
    return " ".join(unescape(re.sub(r"<[^>]+>", " ", response.text)).split())


@pytest.mark.parametrize(
    ("unit", "many"),
    [("user_id", "users"), ("companyId", "companies"), ("team", "teams"), ("anon_id", "units")],
)
def test_the_word_for_a_unit(unit, many):
    assert unit_noun(unit).many == many


def test_an_experiment_by_account_from_the_form_to_its_health(sqlite_server, staff):
    editor, key = staff("editor"), unique()
    assert editor.submit("/new-experiment", key=key, unit=" account_id ", do="save").is_redirect
    assert sqlite_server.change(key, status="running", traffic=30)["unit"] == "account_id"
    home = f"/experiments/{key}"
    refused = editor.submit(f"{home}/edit", unit="device_id", do="save")
    assert (refused.status_code, "fixed at launch" in refused.text) == (422, True)
    assert editor.submit(f"{home}/edit", name="Renamed", do="save").is_redirect

    question = json.loads(re.search(r"-d '(.+?)'", text(editor.get(f"{home}/code")))[1])
    for user_id in ("ann", "bob"):
        asked = question | {"user_id": user_id, "expose": True}
        assert answer(sqlite_server.service.post("/v1/assign", json=asked))["reason"] == "assigned"
    pages = {tab: text(editor.get(home + tab)) for tab in TABS}
    assert "Exposed accounts 1 Each counted once" in pages["/health"]
    assert "Running for 30% of accounts" in pages[""]
    assert "As shares of all accounts" in pages["/stop"]

    account = question["attributes"]["account_id"]
    tried = editor.get(f"{home}/qa", params={"user": "cy", "attribute.account_id": account})
    assert "Assigned by the salt" in text(tried)


def test_an_experiment_that_is_assigned_elsewhere_offers_no_decisions(sqlite_server, staff):
    editor, key = staff("editor"), unique()
    assert editor.submit(
        "/new-experiment", key=key, assigned_elsewhere="yes", do="save"
    ).is_redirect
    assert sqlite_server.change(key, status="running")["assigned_elsewhere"]
    home = f"/experiments/{key}"
    assert editor.submit(f"{home}/edit", name="Renamed", do="save").is_redirect
    report = json.loads(re.search(r"-d '(.+?)'", text(editor.get(f"{home}/code")))[1])
    assert answer(sqlite_server.service.post("/v1/exposures", json=report))["accepted"] == 1
    pages = {tab: text(editor.get(home + tab)) for tab in TABS}
    assert "Running in another system" in pages[""]
    assert "Salt" not in pages[""]
    assert "Exposed users 1 " in pages["/health"]
    assert "Not checked: assigned elsewhere" in pages["/health"]
    assert "Another system assigns" in pages["/qa"]


def test_lookup_and_erasure_know_a_users_account(sqlite_server, staff):
    key, account = sqlite_server.create(unit="account_id")["key"], unique()
    first, second = unique(), unique()
    for user_id in (first, second):
        asked = {"experiment": key, "user_id": user_id, "attributes": {"account_id": account}}
        group = answer(sqlite_server.service.post("/v1/assign", json=asked))["group"]
    admin = staff("admin")
    for id in (second, account):
        page = text(admin.get("/lookup", params={"user_id": id, "q": key}))
        assert f"{group} Assigned by the salt As account_id {account} {group} First exposed" in page
    asking = admin.submit("/erasures", user_id=account)
    assert "The account_id with this id will be left as it is" in text(asking)
    asking = admin.submit("/erasures", user_id=account, unit="account_id")
    assert "This also erases the 2 users seen with this id" in text(asking)
