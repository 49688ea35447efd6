import json
import random
from collections import Counter

import pytest
from scipy.stats import chisquare

from assign.services.reviews.queue import interleave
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


def test_every_order_of_groups_is_as_likely(monkeypatch):
    seeded = random.Random(1)
    monkeypatch.setattr("secrets.SystemRandom", lambda: seeded)

    def p_value(merge):
        orders = Counter("".join(merge({"a": "aa", "b": "bbb"})) for _ in range(2_000))
        return chisquare([*orders.values(), *[0] * (10 - len(orders))]).pvalue

    assert p_value(interleave) > 0.001
    assert p_value(lambda queues: "babab") < 0.001


def test_two_draws_of_the_same_events_are_ordered_differently(sqlite_server):
    key, orders = experiment_with_events(sqlite_server, 40), []
    for draw in (Draw(sqlite_server, key), Draw(sqlite_server, key)):
        draw.claim(sqlite_server.admin)
        with sqlite_server.database() as database, database.read() as connection:
            query = "SELECT group_key FROM review_items WHERE draw_id = ? ORDER BY turn"
            orders.append(connection.exec_driver_sql(query, (draw.id,)).all())
    assert orders[0] != orders[1]
