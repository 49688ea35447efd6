"""What the User lookup and People pages say about one person."""

import re

from tests.admin.test_changes import text
from tests.support.admin import PASSWORD, Visitor, person
from tests.support.events import moment
from tests.support.servers import answer, unique


def change(server, key, **changes):
    revision = answer(server.admin.get(f"/v1/experiments/{key}"))["revision"]
    answer(server.admin.patch(f"/v1/experiments/{key}", json={"revision": revision} | changes))


def look_up(staff, key, user_id, **more):
    return text(staff("reviewer").get("/lookup", params={"user_id": user_id, "q": key} | more))


def test_a_lookup_tells_of_an_override_and_a_winner(sqlite_server, staff):
    key = sqlite_server.create(overrides={"tester": "treatment"})["key"]
    change(sqlite_server, key, overrides={})
    page = look_up(staff, key, "tester")
    assert "Never exposed" not in page
    assert re.search(r"Had an override to treatment from .*? UTC ?, in phase 1", page)
    assert re.search(r"Assigned by the salt \S+ changed the overrides", page)
    assert "Never exposed" in look_up(staff, key, "other")
    change(sqlite_server, key, status="stopped", winner="control")
    page = look_up(staff, key, "other")
    assert "Never exposed" not in page
    assert "Had the winner, control" in page


def test_a_lookup_tells_of_an_erasure_and_not_its_reason(sqlite_server, staff):
    key, user_id = sqlite_server.create()["key"], unique("user")
    erasure = {"user_id": user_id, "reason": "A complaint"}
    answer(sqlite_server.admin.post("/v1/erasures", json=erasure), 201)
    page = look_up(staff, key, user_id)
    assert "This user was erased" in page
    assert "Never exposed" not in page
    assert "A complaint" not in page


def test_a_lookup_reads_a_time_as_it_writes_one(sqlite_server, staff):
    key = sqlite_server.create()["key"]
    written = re.search(r"Decision on (.*? UTC)", look_up(staff, key, "u", at=moment(60)))[1]
    assert f"Decision on {written}" in look_up(staff, key, "u", at=written)
    page = look_up(staff, key, "u", at="23 Dec 2026, 09:08 UTC")
    assert "Decision on 23 Dec 2026, 09:08:00 UTC" in page


def row_of(admin, email):
    [row] = [row for row in admin.get("/people").text.split("<tr") if email in row]
    return row


def path_for(admin, email, action):
    return re.search(rf"/people/\w+/{action}", row_of(admin, email))[0]


def test_a_reset_unlocks_a_locked_out_person(sqlite_server, staff):
    admin, email = staff("admin"), person(sqlite_server, "editor").email
    for _ in range(10):
        Visitor(sqlite_server).sign_in(email, "not the password")
    assert Visitor(sqlite_server).sign_in(email).status_code == 429
    page = admin.act(path_for(admin, email, "reset")).text
    Visitor(sqlite_server).join(re.search(r"http\S+/join#code=\w+", page)[0])
    assert Visitor(sqlite_server).sign_in(email, PASSWORD).status_code == 303


def test_a_demoted_admins_invitations_show_as_void(sqlite_server, staff):
    admin, inviter = staff("admin"), person(sqlite_server, "admin")
    email = f"{unique('guest')}@example.com"
    inviter.submit("/people", email=email, role="editor")
    assert "Invited" in row_of(admin, email)
    admin.act(path_for(admin, inviter.email, "role"), role="editor")
    assert "Invited" not in row_of(admin, email)
    assert "Invitation void" in row_of(admin, email)
    admin.act(path_for(admin, email, "reset"))
    assert "Invited" in row_of(admin, email)
