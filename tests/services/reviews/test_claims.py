import csv
import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from assign.store.reviews import claims
from tests.support.reviews import GROUPS, Draw, event_id, experiment_with_events
from tests.support.servers import Server, answer


def code(response, status):
    return answer(response, status)["error"]["code"]


def expire(server, draw, reviewer):
    with server.database() as database, database.write() as connection:
        claims.expire(connection, draw.id, f"token:{reviewer}", datetime.now(UTC))


def test_each_groups_events_come_once_in_rank_order(server, reviewers):
    draw = Draw(server, experiment_with_events(server, 6), size=4)
    seen = list(map(event_id, draw.work(reviewers(server)[0])))
    for g, group in enumerate(GROUPS):
        own = [id for id in seen if id.startswith(f"evt-{g}")]
        assert own == draw.manifest["groups"][group]["event_ids"]
    assert draw.claim(reviewers(server)[1]) is None


def test_a_claim_holds_until_it_is_released_or_expires(server, reviewers):
    first, second, third = reviewers(server)
    draw = Draw(server, experiment_with_events(server))
    held = draw.claim(first)
    again = draw.claim(first)
    assert again["id"] == held["id"]
    assert again["claimed_until"] > held["claimed_until"]
    other = draw.claim(second)
    assert other["id"] != held["id"]

    assert first.delete(f"{draw.path}/claim").status_code == 204
    assert draw.claim(third)["id"] == held["id"]
    expire(server, draw, "reviewer-2")
    assert draw.claim(first)["id"] == other["id"]


def test_wanting_more_reviewers_reopens_the_items_that_one_has_passed(server, reviewers):
    first, second, _ = reviewers(server)
    draw = Draw(server, experiment_with_events(server, 2))
    passed = draw.work(first, limit=2)
    assert [item["place"] for item in draw.work(second)] == [3, 4]
    answer(draw.change(reviewers_per_item=2))
    assert [item["id"] for item in draw.work(second)] == [item["id"] for item in passed]


def test_a_payload_keeps_its_order_in_items_and_exports(server):
    payload = {"question": "Q", "step_2": {"z": 1, "a": 2}, "step_10": 0, "answer": "A"}
    draw = Draw(server, experiment_with_events(server, 1, payload=payload))
    found = [draw.claim(server.admin)["events"][0]["payload"]]
    draw.close()
    lines = server.admin.get(f"{draw.path}/export?format=jsonl").text.splitlines()
    rows = csv.DictReader(server.admin.get(f"{draw.path}/export").text.splitlines())
    found += [json.loads(lines[0])["payload"], json.loads(next(rows)["payload"])]
    found.append(draw.get("events")["groups"][GROUPS[0]]["events"][0]["payload"])
    assert set(map(json.dumps, found)) == {json.dumps(payload)}


def test_a_late_verdict_is_kept_but_an_unclaimed_one_is_refused(server, reviewers):
    first, second, third = reviewers(server)
    draw = Draw(server, experiment_with_events(server))
    item = draw.claim(first)
    expire(server, draw, "reviewer-1")
    answer(draw.judge(second, draw.claim(second)))
    answer(draw.judge(first, item, "Problem"))
    assert code(draw.judge(third, item), 409) == "not_claimed"
    assert code(third.get(f"{draw.path}/items/{item['id']}"), 409) == "not_claimed"
    progress = draw.get("report")["progress"]
    assert (progress["reviewed"], progress["verdicts"], progress["claimed"]) == (1, 1, 0)
    assert progress["reviewers"] == {"token:reviewer-2": 1, "token:reviewer-1": 1}


def test_a_verdict_counts_once_can_be_revised_and_is_final_once_closed(server, reviewers):
    client = reviewers(server)[0]
    draw = Draw(server, experiment_with_events(server))
    first = draw.claim(client)
    assert answer(draw.judge(client, first)) == answer(draw.judge(client, first))
    [second] = draw.work(client, limit=1)
    current = draw.claim(client)
    assert (current["previous"], second["previous"]) == (second["id"], first["id"])
    answer(draw.judge(client, first, "Problem", "on second thoughts"))
    assert draw.get(f"items/{first['id']}", client)["next"] == second["id"]
    assert answer(draw.judge(client, first, "problem"), 422)["error"]["field"] == "verdict"

    assert draw.close() == draw.close()
    for response in (
        draw.judge(client, first),
        draw.judge(client, current),
        client.post(f"{draw.path}/claim"),
        draw.change(title="Late"),
    ):
        assert code(response, 409) == "closed"
    kept = [(each["verdict"], each["note"]) for each in draw.get("verdicts")["verdicts"]]
    assert kept == [("Problem", "on second thoughts"), ("OK", "")]


def test_workers_share_claims_and_an_acknowledged_verdict_survives_a_kill(database_url, tmp_path):
    with Server(tmp_path, database_url, workers=2) as server:
        names = [f"racer-{n}" for n in range(4)]
        clients = [server.client("reviewer", name) for name in names]
        for client in clients:
            client.headers["Connection"] = "close"  # So that requests reach both workers.
        draw = Draw(server, experiment_with_events(server, 8), reviewers_per_item=2)
        with ThreadPoolExecutor(len(clients)) as pool:
            done = list(pool.map(draw.work, clients))
        server.kill()
        assert Counter(Counter(item["id"] for own in done for item in own).values()) == {2: 16}
        with server.database() as database, database.read() as connection:
            rows = connection.exec_driver_sql("SELECT item_id, reviewer FROM review_verdicts").all()
    pairs = zip(names, done, strict=True)
    assert set(rows) == {(item["id"], f"token:{name}") for name, own in pairs for item in own}


def test_settings_have_defaults_and_are_guarded_once_reviewing_begins(server, reviewers):
    draw = Draw(server, experiment_with_events(server))
    review = draw.get("review")
    assert (review["verdicts"], review["blind"], review["items"]) == (["OK", "Problem"], True, 8)
    answer(draw.change(verdicts=["Yes", "No"], instructions="Look closely."))
    assert code(draw.change(revision=review["revision"], title="Mine"), 409) == "stale_revision"
    for verdicts in (["Yes"], ["Yes", "yes"], ["Yes", "=1+1"], list("0123456789")):
        assert code(draw.change(verdicts=verdicts), 422) == "invalid"

    draw.claim(reviewers(server)[0])
    for change in ({"blind": False}, {"show_ids": True}, {"verdicts": ["Yes", "Maybe"]}):
        assert code(draw.change(**change), 409) == "begun"
    changed = answer(draw.change(verdicts=["Yes", "No", "Maybe"], reviewers_per_item=2))
    assert changed["instructions"] == "Look closely."


@pytest.mark.parametrize("bad", ["0123abcd", "%00", "%C3%A9"])
def test_unknown_draws_and_items_are_not_found(server, bad):
    draw = Draw(server, experiment_with_events(server, 1))
    assert code(server.admin.post(f"/v1/draws/{bad}/claim"), 404) == "unknown_draw"
    assert code(server.admin.delete(f"/v1/draws/{bad}/claim"), 404) == "unknown_draw"
    assert code(draw.judge(server.admin, {"id": bad}), 404) == "unknown_item"


def test_deleting_an_event_takes_its_notes_with_it(server):
    draw = Draw(server, experiment_with_events(server, 1))
    draw.work(server.admin, note="about a person")
    with server.database() as database, database.write() as connection:
        connection.exec_driver_sql(
            f"DELETE FROM draw_events WHERE draw_id = '{draw.id}' AND user_id = 'usr-0-0'"
        )
        left = f"SELECT count(*) FROM review_verdicts WHERE draw_id = '{draw.id}'"
        assert connection.exec_driver_sql(left).scalar() == 1
