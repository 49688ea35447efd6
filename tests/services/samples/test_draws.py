import csv
import io
import json
import math

import pytest

from assign.services.samples.draws import draw_samples
from tests.support.events import GROUPS, backfill, draw, live, rank, sample, samplers, send
from tests.support.servers import answer


@pytest.mark.parametrize("kind", ["weighted", "users"])
def test_a_draw_keeps_its_sample_through_later_traffic(server, kind):
    key = server.create(samplers=samplers(10))["key"]
    events = backfill(key, 600)
    send(server.service, events[:200])
    frozen, manifest = sample(server, key, kind), draw(server, key, kind)
    send(server.service, events[200:])
    assert sample(server, key, kind) != frozen
    path = f"/v1/draws/{manifest['id']}"
    assert answer(server.admin.get(f"{path}/events")) == frozen
    assert answer(server.admin.get(path)) == manifest
    [listed] = answer(server.admin.get(f"/v1/experiments/{key}/draws"))["draws"]
    assert (listed["id"], listed["actor"]) == (manifest["id"], "token:admin")


def test_a_smaller_draw_is_the_start_of_a_larger_one(server):
    key = server.create(samplers=samplers(20))["key"]
    events = backfill(key, 400)
    send(server.service, events)
    large, small = draw(server, key, "weighted"), draw(server, key, "weighted", size=6)
    with server.database() as database:
        whole, part = (draw_samples(database, each["id"]).groups for each in (large, small))
    for group in GROUPS:
        assert whole[group].first(6) == part[group]
        own = [event for event in events if event["group"] == group and event["value"]]
        seventh = sorted(rank(small["seed"], "weighted", event) for event in own)[6]
        for event in part[group].events:
            expected = 1 - math.exp(-math.exp(seventh) * abs(event.item["value"]))
            assert event.probability == pytest.approx(expected)


def test_the_seed_is_logged_when_made_and_when_drawn(sqlite_server):
    key = sqlite_server.create()["key"]
    manifest = draw(sqlite_server, key)
    assert manifest["seed"] in {line["seed"] for line in sqlite_server.log("seed_created")}
    [line] = [line for line in sqlite_server.log("draw_frozen") if line["experiment"] == key]
    assert (line["seed"], line["checksum"]) == (manifest["seed"], manifest["checksum"])
    assert manifest["seed"] in sqlite_server.admin.get("/v1/history", params={"key": key}).text


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ({"sampler": "nowhere"}, 404),
        ({"sampler": "uniform", "size": 1_001}, 422),
        ({"sampler": "uniform", "from": "2020-01-02", "to": "2020-01-01"}, 422),
        ({"sampler": "uniform", "from": "0001-01-01", "to": "9999-12-31"}, 201),
    ],
)
def test_a_draws_settings_are_checked(server, body, status):
    key = server.create()["key"]
    answer(server.admin.post(f"/v1/experiments/{key}/draws", json=body), status)
    answer(server.admin.get("/v1/draws/%00"), 404)


def estimates(server, path, **query):
    return answer(server.admin.get(f"{path}/estimates", params=query))["groups"]["control"]


def test_estimates_of_a_subset_are_exact_while_every_event_is_kept(sqlite_server):
    key = sqlite_server.create()["key"]
    events = live(100, experiment=key, group="control", name="purchase")
    for n, event in enumerate(events):
        event |= {"attributes": {"plan": "pro" if n < 10 else "free"}, "payload": {"a": {"b": n}}}
    send(sqlite_server.service, events)
    paths = f"/v1/experiments/{key}/samples/uniform", f"/v1/draws/{draw(sqlite_server, key)['id']}"
    first_ten = [("plan", "in", ["pro"]), ("attributes.plan", "in", ["pro"])]
    first_ten += [("payload.a.b", "lt", 10), ("value", "lte", 10)]
    for path in paths:
        for attribute, op, value in first_ten:
            where = json.dumps([{"attribute": attribute, "op": op, "value": value}])
            found = estimates(sqlite_server, path, where=where, percentiles="50,100")
            assert found["count"] == {"value": 10, "low": 10, "high": 10}
            assert found["total"] == {"value": 55, "low": 55, "high": 55}
            assert [each["value"] for each in found["percentiles"]] == [5, 10]
        assert estimates(sqlite_server, path, name="view")["count"]["value"] == 0
        for query in ({"where": "{"}, {"where": '[{"op": "in"}]'}, {"percentiles": "101"}):
            answer(sqlite_server.admin.get(f"{path}/estimates", params=query), 422)


def test_estimates_weigh_each_event_by_its_probability(sqlite_server):
    key = sqlite_server.create(samplers=samplers(50))["key"]
    send(sqlite_server.service, live(1_000, experiment=key, group="control"))
    events = sample(sqlite_server, key, "weighted")["groups"]["control"]["events"]
    where = json.dumps([{"attribute": "value", "op": "gt", "value": 0}])
    path = f"/v1/experiments/{key}/samples/weighted"
    total = estimates(sqlite_server, path, where=where)["total"]
    assert total["value"] == pytest.approx(sum(e["value"] / e["probability"] for e in events))
    assert total["low"] < total["value"] < total["high"]


def test_a_total_too_large_for_json_is_null(sqlite_server):
    key = sqlite_server.create(samplers=samplers(3))["key"]
    events = live(9, experiment=key, group="control", value=1.7e308)
    send(sqlite_server.service, [*events, events[0] | {"id": "tiny", "value": 5e-324}])
    for kind in ("uniform", "weighted", "recent", "users"):
        assert estimates(sqlite_server, f"/v1/experiments/{key}/samples/{kind}")["total"] is None


def test_samples_and_draws_export_with_text_kept_as_text(sqlite_server):
    key = sqlite_server.create()["key"]
    details = {"name": "=SUM(A1)", "value": -2.5, "payload": {"note": '<script>,\n"é"'}}
    send(sqlite_server.service, live(3, experiment=key, **details))
    drawn = draw(sqlite_server, key)["id"]
    for path in (f"/v1/experiments/{key}/samples/uniform/export", f"/v1/draws/{drawn}/export"):
        rows = list(csv.DictReader(io.StringIO(sqlite_server.admin.get(path).text, newline="")))
        lines = sqlite_server.admin.get(path, params={"format": "jsonl"}).text.splitlines()
        assert len(rows) == 3
        for row, event in zip(rows, map(json.loads, lines), strict=True):
            assert event.items() >= (details | {"probability": 1, "id": row["id"]}).items()
            assert (row["name"], row["value"]) == ("'=SUM(A1)", "-2.5")
            assert json.loads(row["payload"]) == details["payload"]
            assert row["group"] == event["group"] in GROUPS
