"""Disputes, rulings, and ending a review by closing or withdrawing it."""

import json

import pytest

from tests.support.reviews import GROUPS, Draw, experiment_with_events
from tests.support.servers import answer, unique

FIRST, SECOND = GROUPS


def disputed(server, reviewers, order=1):
    """In the first group, events 0 and 1 are tied and event 2 is a problem."""
    draw = Draw(server, experiment_with_events(server), reviewers_per_item=2)
    strict, lenient = {(0, 0), (0, 1), (0, 2)}, {(0, 2)}
    for client, problems in list(zip(reviewers(server), (strict, lenient), strict=False))[::order]:
        draw.work(client, lambda e, own=problems: "Problem" if (e["g"], e["n"]) in own else "OK")
    return draw


def rule(client, draw, item, verdict="OK", **more):
    return client.put(f"{draw.path}/items/{item}/ruling", json={"verdict": verdict} | more)


def rates(draw, verdict="Problem"):
    return {
        r["group"]: r for r in draw.get("report")["results"]["rates"] if r["verdict"] == verdict
    }


def code(response, status=409):
    return answer(response, status)["error"]["code"]


def test_a_tie_is_unresolved_whoever_was_first(sqlite_server, reviewers):
    draws = [disputed(sqlite_server, reviewers, order) for order in (1, -1)]
    assert [draw.close()["missing"]["unresolved_items"] for draw in draws] == [2, 2]
    results = draws[0].get("report")["results"]
    assert results == draws[1].get("report")["results"]
    assert [results["groups"][group]["unresolved"] for group in GROUPS] == [2, 0]
    tied, clear = (rates(draws[0])[group] for group in GROUPS)
    assert [tied[name] for name in ("count", "unresolved", "of")] == [1, 2, 4]
    assert (tied["least"], tied["most"]) == pytest.approx((1 / 4, 3 / 4))
    assert tied["rate"] == pytest.approx({"value": 1 / 2, "low": 1 / 4, "high": 3 / 4})
    assert clear["difference"] == pytest.approx({"value": -1 / 2, "low": -3 / 4, "high": -1 / 4})


def test_an_editor_rules_blind_and_the_ruling_stands(server, reviewers):
    draw, reviewer, editor = disputed(server, reviewers), reviewers(server)[0], server.admin
    queue = draw.get("disputes")
    first, second = (dispute["item"] for dispute in queue["disputes"])
    shown = json.dumps([queue, draw.get(f"disputes/{first}")])
    assert (queue["unresolved"], "payload" in shown) == (2, True)
    assert not [word for word in (*GROUPS, "evt-", "usr-", "reviewer-") if word in shown]
    assert reviewer.get(f"{draw.path}/disputes").status_code == 403
    assert rule(reviewer, draw, first).status_code == 403
    assert code(rule(editor, draw, first, "Maybe"), 422) == "invalid"
    agreed = {each["item"] for each in draw.get("verdicts", reviewer)["verdicts"]} - {first, second}
    assert code(rule(editor, draw, agreed.pop())) == "not_disputed"

    ruling = answer(rule(editor, draw, first, note="Mine"))
    assert answer(rule(editor, draw, first, note="Mine")) == ruling
    assert draw.get(f"items/{first}", reviewer)["ruling"] is None
    colleague = server.client("editor")
    assert code(rule(colleague, draw, first, "Problem")) == "ruled"
    answer(rule(colleague, draw, first, "Problem", replace=True))
    answer(rule(editor, draw, second, None))
    assert not any(draw.close()["missing"].values())
    assert code(rule(editor, draw, second)) == "closed"

    settled = rates(draw)[FIRST]
    assert [settled[name] for name in ("count", "unresolved", "of")] == [2, 0, 3]
    assert draw.get("report")["results"]["groups"][FIRST]["ruled"] == 2
    assert draw.get(f"items/{first}", reviewer)["ruling"]["ruled_by"] == "token:editor"
    assert "Problem,token:editor" in editor.get(f"{draw.path}/verdicts/export").text


def test_a_draw_that_the_first_release_closed_keeps_its_report(sqlite_server, reviewers):
    draw = disputed(sqlite_server, reviewers)
    with sqlite_server.database() as database, database.write() as connection:
        closing = "closed_at = started_at, closed_by = 'old'"
        connection.exec_driver_sql(f"UPDATE reviews SET {closing} WHERE draw_id = ?", (draw.id,))
    kept = rates(draw)[FIRST]
    assert (kept["count"], kept["unresolved"], kept["rate"]["value"]) == (3, 0, 3 / 4)
    header = sqlite_server.admin.get(f"{draw.path}/report/export").text.splitlines()[0]
    assert header.endswith(",difference_high")


def test_closing_says_what_is_missing(sqlite_server, reviewers):
    first, second, _ = reviewers(sqlite_server)
    draw = Draw(sqlite_server, experiment_with_events(sqlite_server, 6), reviewers_per_item=2)
    draw.work(first, limit=11)
    draw.work(second, limit=5)
    missing = draw.close()["missing"]
    assert [missing[name] for name in ("verdicts", "unreviewed_items", "incomplete_items")] == [
        8,
        1,
        6,
    ]


def test_only_an_unreviewed_draw_can_be_withdrawn_and_it_stays_on_record(server, reviewers):
    key, reviewer = experiment_with_events(server), reviewers(server)[0]
    draw, body = Draw(server, key), {"reason": "Wrong days"}
    held = draw.claim(reviewer)
    assert reviewer.post(f"{draw.path}/withdraw", json=body).status_code == 403
    withdrawn = answer(server.admin.post(f"{draw.path}/withdraw", json=body))
    assert (
        withdrawn
        == draw.get("review")
        == answer(server.admin.post(f"{draw.path}/withdraw", json={}))
    )
    assert (withdrawn["closed_by"], withdrawn["withdrawal_reason"]) == ("token:admin", "Wrong days")
    assert code(draw.judge(reviewer, held)) == "closed"
    assert reviewer.get(f"/v1/experiments/{key}").status_code == 200

    again = Draw(server, key)
    assert again.get("review")["known_items"] == 0
    again.work(reviewer, limit=1)
    assert code(server.admin.post(f"{again.path}/withdraw", json=body)) == "reviewed"


def test_erasure_reaches_rulings(server, reviewers):
    key, users = server.create()["key"], [unique("erased"), unique("kept")]
    events = [
        {"id": user, "user_id": user, "time": "2025-03-01T10:00:00Z", "payload": {"n": n}}
        | {"experiment": key, "group": "control"}
        for n, user in enumerate(users)
    ]
    answer(server.admin.post("/v1/events", json={"events": events}))
    draw = Draw(server, key, reviewers_per_item=2)
    for client, verdict in zip(reviewers(server), ("OK", "Problem"), strict=False):
        items = draw.work(client, lambda payload, own=verdict: own)
    for item in items:
        answer(rule(server.admin, draw, item["id"], note=f"As with {users[0]} before"))
    answer(server.admin.post("/v1/erasures", json={"user_id": users[0]}), 201)
    [left] = draw.get("disputes")["disputes"]
    assert left["ruling"]["note"].startswith("As with")
    assert users[0] not in left["ruling"]["note"]
