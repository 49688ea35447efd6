import json
import random
from collections import Counter

import pytest
from scipy.stats import chisquare
from sqlalchemy import text

from assign.services.reviews.queue import interleave, interleave_like
from tests.support.reviews import GROUPS, Draw, experiment_with_events
from tests.support.servers import answer

TELLING = (*GROUPS, "evt-", "usr-", "config_version", "probability", "rank", "position")


@pytest.mark.parametrize("sampler", ["uniform", "weighted", "recent", "users"])
def test_no_answer_tells_a_group_or_anothers_verdict_until_closing(
    sqlite_server, reviewers, sampler
):
    first, second, _ = reviewers(sqlite_server)
    key = experiment_with_events(sqlite_server, 2)
    draw = Draw(sqlite_server, key, sampler, reviewers_per_item=2)
    draw.work(first, lambda payload: "Problem", note="a colleague's note")

    items = draw.work(second)
    report = draw.get("report", second)
    seen = [
        items,
        answer(draw.judge(second, items[0])),
        draw.get(f"items/{items[0]['id']}", second),
        draw.get("verdicts", second),
        report["progress"],
    ]
    assert len(items) == 4
    assert report["results"] is None
    assert not [word for word in (*TELLING, "Problem", "colleague") if word in json.dumps(seen)]
    for export in ("report/export", "verdicts/export"):
        assert answer(second.get(f"{draw.path}/{export}"), 409)["error"]["code"] == "blind"

    draw.close()
    item = draw.get(f"items/{items[0]['id']}", second)
    assert item["group"] == GROUPS[item["events"][0]["payload"]["g"]]
    assert [each["verdict"] for each in item["verdicts"]] == ["Problem", "OK"]


def test_a_groups_key_is_hidden_inside_an_event_too(sqlite_server):
    details = {"attributes": {"variant": "QUINCE"}, "payload": [{"arm": "medlar"}, "quince jam"]}
    key = experiment_with_events(sqlite_server, 1, name="quince", **details)
    [event] = Draw(sqlite_server, key, hide_group_names=True).claim(sqlite_server.admin)["events"]
    assert (event["name"], event["attributes"]) == ("[group]", {"variant": "[group]"})
    assert event["payload"] == [{"arm": "[group]"}, "quince jam"]


def test_ids_or_everything_can_be_shown(sqlite_server):
    key = experiment_with_events(sqlite_server, 1)
    item = Draw(sqlite_server, key, show_ids=True).claim(sqlite_server.admin)
    assert (item["events"][0]["id"][:4], item["group"]) == ("evt-", None)
    draw = Draw(sqlite_server, key, blind=False)
    assert draw.claim(sqlite_server.admin)["group"] in GROUPS
    assert draw.get("report")["results"]


def test_no_id_that_a_browser_token_could_ask_about_is_shown(server):
    key, user = server.create(unit="org", public=True)["key"], "u_9f3a8c41"
    event = {"user_id": user, "time": "2025-03-01T10:00:00Z", "experiment": key, "group": "control"}
    payload = {"url": f"/cart?of={user}_2", user: "asked by user 42", "size": 42, "org_id": 42}
    events = [event | {"id": "e", "attributes": {"org": 42}, "payload": payload}]
    assert not answer(server.admin.post("/v1/events", json={"events": events}))["rejected"]
    for settings in ({"show_ids": True}, {}):
        draw = Draw(server, key, **settings)
        [shown] = draw.claim(server.admin)["events"]
        assert (shown["user_id"], shown["attributes"]) == (None, {"org": "██"})
        assert shown["payload"] == (
            {"url": "/cart?of=██████_2", "██████": "asked by user ██", "size": 42, "org_id": "██"}
        )
    server.change(key, public=False)
    assert draw.claim(server.admin)["events"][0]["payload"] == payload


def test_every_order_of_groups_is_as_likely(monkeypatch):
    seeded = random.Random(1)
    monkeypatch.setattr("secrets.SystemRandom", lambda: seeded)

    def unconstrained(queues):
        numbered = {key: [f"{key}{n}" for n in range(len(each))] for key, each in queues.items()}
        return [item[0] for item in interleave_like(numbered, [["b1", "gone"]])]

    def p_value(merge):
        orders = Counter("".join(merge({"a": "aa", "b": "bbb"})) for _ in range(2_000))
        return chisquare([*orders.values(), *[0] * (10 - len(orders))]).pvalue

    assert p_value(interleave) > 0.001
    assert p_value(unconstrained) > 0.001
    assert p_value(lambda queues: "babab") < 0.001


def test_draws_of_the_same_events_share_an_order_only_while_open(server):
    def order(draw):
        draw.claim(server.admin)
        query = text(
            "SELECT group_key, position FROM review_items WHERE draw_id = :id ORDER BY turn"
        )
        with database.read() as connection:
            return connection.execute(query, {"id": draw.id}).all()

    key = experiment_with_events(server, 40)
    with server.database() as database:
        draws = [Draw(server, key, size=size) for size in (30, None, None)]
        smaller, larger, again = map(order, draws)
        assert [item for item in larger if item.position < 30] == smaller
        assert again == larger
        for draw in draws:
            draw.close()
        assert order(Draw(server, key)) != larger
