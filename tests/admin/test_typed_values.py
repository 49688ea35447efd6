"""Values as people really type and paste them are read as meant, or get a message."""

import pytest
from playwright.sync_api import expect

from tests.support.servers import answer, unique


def save_condition(visitor, op, text):
    key, row = unique(), {"attribute": "a", "op": op, "value": text}
    typed = {f"targeting[0].{name}": value for name, value in row.items()}
    return key, visitor.submit("/new-experiment", typed, key=key, do="save")


def stored(server, key):
    return answer(server.admin.get(f"/v1/experiments/{key}"))


@pytest.mark.parametrize(
    ("op", "text", "value"),
    [
        ("ends_with", "@a.com\r\n", "@a.com"),
        ("starts_with", " '/shop' ", "/shop"),
        ("contains", '"a, b "', "a, b "),
        ("in", "'US', 'DE'", ["US", "DE"]),
        ("in", "“US”, “DE”", ["US", "DE"]),
        ("in", '["US", "DE"]', ["US", "DE"]),
        ("not_in", "('US','Korea, South')", ["US", "Korea, South"]),
        ("in", "'42', Côte d'Ivoire, O'Neil", ["42", "Côte d'Ivoire", "O'Neil"]),
    ],
)
def test_a_condition_is_read_as_meant(sqlite_server, staff, op, text, value):
    key, _ = save_condition(staff("editor"), op, text)
    assert stored(sqlite_server, key)["targeting"][0]["value"] == value


@pytest.mark.parametrize(
    ("op", "text", "message"),
    [
        ("ends_with", "@a.com, @b.com", "Takes one value"),
        ("ends_with", "@a.com\r\n@b.com", "Takes one value"),
        ("in", "US; DE", "Needs commas"),
        ("in", "'US, DE", "does not enclose"),
        ("in", "[US]", "Has brackets"),
        ("gte", "5%", "Must be a number"),
    ],
)
def test_an_unclear_condition_gets_a_message(staff, op, text, message):
    _, reply = save_condition(staff("editor"), op, text)
    assert reply.status_code == 422
    assert message in reply.text


@pytest.mark.parametrize(("typed", "user_id"), [("qa-1 ", "qa-1"), ('"qa-1 "', "qa-1 ")])
def test_an_overrides_id_loses_stray_spaces(sqlite_server, staff, typed, user_id):
    key = sqlite_server.create(traffic=0)["key"]
    staff("editor").act(f"/experiments/{key}/overrides", user_id=typed, group="control")
    assert sqlite_server.groups(key, [user_id]) == ["control"]


def test_an_override_that_has_already_expired_is_refused(sqlite_server, staff):
    key = sqlite_server.create()["key"]
    typed = {"user_id": "qa-1", "group": "control", "expires_at": "2020-01-01T00:00"}
    assert "already passed" in staff("editor").act(f"/experiments/{key}/overrides", **typed).text
    assert stored(sqlite_server, key)["overrides"] == []


def test_a_share_may_have_its_percent_sign(sqlite_server, staff):
    staff("editor").submit("/new-experiment", key=(key := unique()), traffic="5%", do="save")
    assert stored(sqlite_server, key)["traffic"] == 5


@pytest.mark.parametrize("weights", ["33,3 / 66,7", "33,3, 66,7", "33,3; 66,7"])
def test_a_decimal_comma_makes_no_more_groups(staff, weights):
    page = staff("editor").get("/calculator", params={"weights": weights}).text
    assert "with no comma" in page
    assert "Users needed" not in page


@pytest.mark.parametrize("weights", ["50,50", "50, 50", "1:1", "50% / 50%"])
def test_weights_may_be_written_in_several_ways(staff, weights):
    assert "in each group" in staff("editor").get("/calculator", params={"weights": weights}).text


def test_enter_in_the_forms_calculator_calculates(sqlite_server, staff, open_page):
    page, key = open_page(sqlite_server, staff("editor")), unique()
    page.goto("new-experiment")
    page.get_by_label("Key", exact=True).fill(key)
    page.get_by_label("Its value today").press("Enter")
    expect(page.locator("main")).to_contain_text("Users needed")
    assert sqlite_server.admin.get(f"/v1/experiments/{key}").status_code == 404
