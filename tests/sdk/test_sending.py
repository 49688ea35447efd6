import json
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from types import SimpleNamespace
from uuid import UUID

import numpy as np
import pytest

from assign.engine.targeting import compile_targeting
from assign.sdk import recent_exposures, sender, spool, transport
from assign.sdk.attributes import Reads
from assign.sdk.encoding import event_json
from tests.support.definitions import definition
from tests.support.findings import health, sampled
from tests.support.waiting import eventually

IN_US = [{"attribute": "country", "op": "in", "value": ["US"]}]


def test_each_user_is_exposed_once_whatever_the_threads_do(sqlite_server, connect, relay):
    key = sqlite_server.create(overrides=[{"user_id": "tester", "group": "control"}])["key"]
    client, users = connect(), [f"用户-{number}" for number in range(500)]

    def visit(_):
        client.assign(key, "tester")
        client.assign(key, "only looked at", expose=False)
        for user in users:
            client.assign(key, user)
            client.track(user, experiment=key)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(visit, range(4)))
    assert client.flush(20)
    groups = sqlite_server.groups(key, users)
    counts = {group: groups.count(group) for group in ("control", "treatment")}
    found = health(sqlite_server, key)
    assert (found["users"], found["mismatches"]) == (counts, 0)
    assert {exposure["user_id"] for exposure in relay.received("exposures")} == set(users)
    received = {group: each["received"] for group, each in sampled(sqlite_server, key).items()}
    assert received == {group: 4 * count for group, count in counts.items()}


def test_a_batch_that_outlasts_the_timeout_still_arrives_once(
    sqlite_server, connect, relay, monkeypatch
):
    key = sqlite_server.create()["key"]
    client = connect()
    monkeypatch.setattr(transport, "TIMEOUT_SECONDS", 0.2)

    def slowly(request):
        time.sleep(0.5)
        return relay.forward(request)

    relay.faults["/v1/events"] = slowly
    client.track("user", experiment=key)
    assert client.flush()
    assert sum(group["received"] for group in sampled(sqlite_server, key).values()) == 1


def test_only_a_new_phase_exposes_a_user_again(sqlite_server, connect, relay):
    key = sqlite_server.create()["key"]
    client = connect()

    def visit_after(**changes):
        sqlite_server.change(key, **changes)
        assert client.refresh()
        client.assign(key, 42)
        client.assign(key, "42")
        assert client.flush()
        return len(relay.received("exposures"))

    assert visit_after(name="first") == 1
    assert visit_after(name="second") == 1
    groups = [{"key": "control", "weight": 49}, {"key": "treatment", "weight": 51}]
    assert visit_after(groups=groups, confirm_moves=True) == 2


def test_memory_is_bounded_and_keeps_the_active_users(sqlite_server, connect, relay, monkeypatch):
    monkeypatch.setattr(recent_exposures, "GENERATION_SIZE", 500)
    key = sqlite_server.create(targeting=IN_US)["key"]
    client, held = connect(max_queued=10, poll_seconds=60), []
    relay.answer("/v1/exposures", 503)
    tracemalloc.start()
    for user in range(10_000):
        client.assign(key, user, {"country": "US"})
        client.assign(key, "regular", {"country": "US"})
        if user in (1_999, 9_999):
            in_sdk = [tracemalloc.Filter(True, "*/assign/sdk/*")]
            held.append(
                sum(t.size for t in tracemalloc.take_snapshot().filter_traces(in_sdk).traces)
            )
    tracemalloc.stop()
    assert held[1] < 2 * held[0]
    assert client.dropped.exposures == 10_001 - 10  # The regular was never new again.


def test_events_reach_the_group_of_a_targeted_user(sqlite_server, connect, relay):
    key = sqlite_server.create(targeting=IN_US)["key"]
    client = connect()
    attributes = {"country": ["US"], "email": "private@example.com"}
    group = client.assign(key, "exposed", attributes).group
    attributes["country"][0] = "FR"
    client.track("exposed", "purchase", value=59.90, id="remembered")
    client.track("elsewhere", attributes={"country": "US"}, id="never exposed")
    client.track("exposed", attributes={"country": "FR"}, id="travelling")
    client.track("exposed", experiment=key, id="named")
    assert client.flush()
    groups = sampled(sqlite_server, key)
    filed = {event["id"]: group for group in groups for event in groups[group]["events"]}
    assert filed == {"remembered": group, "travelling": group, "named": group}
    first, *_, named = relay.received("events")
    assert first["attributes"] == {"country": ["US"]}
    assert (named["group"], named["config_version"]) == (group, client.config_version)


@pytest.mark.parametrize(
    ("op", "wanted", "given"),
    [
        ("gt", 50, Decimal("59.90")),
        ("in", [3], np.int64(3)),
        ("in", [str(UUID(int=1))], UUID(int=1)),
        ("starts_with", "2026-", date(2026, 3, 1)),
        ("growthbook.gt", 50, Decimal("59.90")),
        ("growthbook.has", str(UUID(int=1)), [UUID(int=1)]),
        ("unleash.in", [str(UUID(int=1))], UUID(int=1)),
    ],
)
def test_an_attribute_means_the_same_here_as_in_its_event(op, wanted, given):
    conditions = [{"attribute": "a", "op": op, "value": wanted}]
    holds = compile_targeting(conditions)
    remembered = Reads(definition(targeting=conditions)).copy(given)
    assert holds({"a": given})
    for value in (given, remembered):
        event = event_json({"time": datetime.now(UTC), "attributes": {"a": value}})
        assert holds(json.loads(event)["attributes"])


def test_of_a_nested_attribute_only_what_is_read_is_kept():
    condition = {"attribute": "account.plan", "op": "growthbook.in", "value": ["pro"]}
    reads = Reads(definition(targeting=[{"any": [condition]}]))
    assert reads.names == ("account",)
    assert reads.copy({"plan": "pro", "card": "private"}) == {"plan": "pro"}


def test_a_remembered_attribute_never_costs_the_event(sqlite_server, connect, relay):
    names = ["agent", "score", "signup", "country"]
    key = sqlite_server.create(targeting=[{"attribute": n, "op": "exists"} for n in names])["key"]
    client = connect()
    client.assign(key, "u", dict(zip(names, ["a\0", float("nan"), object(), "US"], strict=True)))
    client.track("u")
    assert client.flush()
    assert relay.received("events")[0]["attributes"] == {"score": {}, "signup": {}, "country": "US"}
    assert client.dropped == (0, 0)


def test_events_keep_their_attributes_when_the_exposure_is_dropped(sqlite_server, connect, relay):
    key = sqlite_server.create(targeting=IN_US)["key"]
    client = connect()
    relay.answer("/v1/exposures", 422)
    group = client.assign(key, "u", {"country": "US"}).group
    assert client.flush()
    client.track("u", experiment=key)
    assert client.flush()
    assert client.dropped == (1, 0)
    assert sampled(sqlite_server, key)[group]["received"] == 1


def test_an_event_is_fixed_when_it_is_tracked(connect, relay):
    client, cart = connect(), {"items": [UUID(int=1)], "tags": {"gift"}}
    relay.answer("/v1/events", 503)
    before = datetime.now(UTC)
    client.track(7, "purchase", Decimal("59.90"), payload=cart)
    after = datetime.now(UTC)
    cart["items"].clear()
    relay.faults.clear()
    assert client.flush()
    [event] = relay.received("events")
    assert event["payload"] == {"items": [str(UUID(int=1))], "tags": ["gift"]}
    assert (event["user_id"], event["value"]) == ("7", 59.9)
    assert before <= datetime.fromisoformat(event["time"]) <= after


def test_a_batch_whose_answer_was_lost_counts_once(sqlite_server, connect, relay):
    key = sqlite_server.create()["key"]
    client = connect()
    relay.faults["/v1/events"] = lambda request: relay.forward(request) and None
    client.track("u", experiment=key)
    eventually(lambda: relay.asked("/v1/events"))
    client.track("u", experiment=key)
    eventually(lambda: len(relay.asked("/v1/events")) >= 3)
    assert len({request.body for request in relay.asked("/v1/events")}) == 1
    relay.faults.clear()
    assert client.flush()
    assert sum(group["received"] for group in sampled(sqlite_server, key).values()) == 2


def test_bad_events_do_not_sink_their_batch(sqlite_server, connect, caplog):
    key, deep, circle = sqlite_server.create()["key"], [], []
    circle.append(circle)
    for _ in range(500):
        deep = [deep]
    bad = [{"payload": each} for each in (object(), circle, deep, "x" * 200_000, "x" * 10**6)]
    bad += [{"value": float("nan")}, {"value": "9"}, {"name": "\ud800"}, {"attributes": "US"}]
    bad += [
        {"user_id": None},
        {"id": ""},
        {"time": "now"},
        {"time": datetime.fromisoformat("2026-01-01")},
    ]
    bad += [{"time": datetime.now(UTC) + timedelta(days=365)}]
    client = connect()
    for fields in bad:
        client.track(**{"user_id": "u", "experiment": key} | fields)
        client.track("u", experiment=key)
    assert client.flush()
    assert sum(group["received"] for group in sampled(sqlite_server, key).values()) == len(bad)
    assert client.dropped.events == len(bad)
    assert "holds a value of type object" in caplog.text
    assert "future_time" in caplog.text
    eventually(lambda: health(sqlite_server, key)["dropped_events"] == len(bad))


def test_a_batch_too_large_for_a_proxy_is_split(connect, relay):
    client = connect()
    relay.faults["/v1/events"] = lambda request: (
        (413, {}, b"") if len(request.body) > 2_000 else relay.forward(request)
    )
    for number in range(30):
        client.track("u", id=number, payload="x" * (3_000 if number == 7 else 100))
    assert client.flush()
    assert [int(event["id"]) for event in relay.received("events")] == [*range(7), *range(8, 30)]
    assert client.dropped.events == 1


@pytest.mark.parametrize("status", [200, 404, 422, 500])
def test_a_refused_batch_is_given_up(connect, relay, monkeypatch, caplog, status):
    monkeypatch.setattr(sender, "KEEP_SECONDS", 0.05)
    client = connect()
    relay.answer("/v1/events", status, b"<html>")
    client.track("u")
    assert client.flush()
    assert client.dropped.events == 1
    assert f"refused their batch: HTTP {status}" in caplog.text
    assert (len(relay.asked("/v1/events")) == 1) == (status == 422)


@pytest.mark.parametrize("status", [401, 404, 429, 500, 503])
def test_an_outage_is_waited_out(connect, relay, status):
    client = connect()
    relay.answer("/v1/events", status)
    client.track("u")
    eventually(lambda: len(relay.asked("/v1/events")) >= 3)
    relay.faults.clear()
    assert client.flush()
    assert len(relay.received("events")) == 1


def test_a_full_queue_drops_counts_and_forgets(sqlite_server, connect, relay, caplog):
    key, untouched = sqlite_server.create()["key"], sqlite_server.create()["key"]
    client = connect(max_queued=5)
    relay.answer("/v1/exposures", 503)
    for user in range(8):
        client.assign(key, user)
    client.track("u", experiment=key)  # Events have a queue of their own.
    assert client.dropped == (3, 0)
    assert "the queue is full" in caplog.text
    relay.faults.clear()
    assert client.flush()
    for user in range(8):
        client.assign(key, user)
    client.close()
    assert [int(exposure["user_id"]) for exposure in relay.received("exposures")] == [*range(8)]
    eventually(lambda: health(sqlite_server, key)["dropped_exposures"] == 3)
    assert health(sqlite_server, untouched)["dropped_exposures"] == 0


def test_queues_and_batches_are_bounded_in_bytes(connect, relay, monkeypatch):
    monkeypatch.setattr(spool, "MAX_QUEUED_BYTES", 1_000_000)
    client = connect()
    relay.answer("/v1/events", 503)
    for _ in range(15):
        client.track("u", payload="x" * 100_000)
    assert client.dropped.events == 5
    relay.faults.clear()
    assert client.flush(20)
    assert max(len(request.body) for request in relay.asked("/v1/events")) < 600_000
    assert len(relay.received("events")) == 10


def test_closing_waits_for_a_slow_server_and_not_for_an_absent_one(connect, relay, monkeypatch):
    seconds_per_batch = sender.FLUSH_PATIENCE_SECONDS / 5

    def clock():
        return time.monotonic() + seconds_per_batch * len(relay.asked("/v1/events"))

    monkeypatch.setattr(sender, "MAX_BATCH_RECORDS", 1)
    relay.answer("/v1/events", 200, b'{"accepted": 1, "rejected": []}')
    with monkeypatch.context() as slow:
        slow.setattr(sender, "time", SimpleNamespace(monotonic=clock, thread_time=time.thread_time))
        with connect() as client:
            for _ in range(13):
                client.track("u")
    assert (len(relay.received("events")), client.dropped.events) == (13, 0)

    monkeypatch.setattr(sender, "FLUSH_PATIENCE_SECONDS", 0.05)
    relay.answer("/v1/events", 503)
    with connect() as client:
        client.track("u")
    assert client.dropped.events == 0
    relay.faults.clear()
    assert connect().flush(20)
    assert len(relay.received("events")) == 14


def test_after_closing_it_still_answers(sqlite_server, connect, relay, caplog):
    key = sqlite_server.create()["key"]
    with connect() as client:
        client.track("u")
    assert len(relay.received("events")) == 1
    assert client.assign(key, "u").group in ("control", "treatment")
    client.track("u")
    client.close()
    assert client.dropped == (1, 1)
    assert "the client is closed" in caplog.text


@pytest.mark.parametrize("status", [500, 503])
def test_a_refused_batch_holds_up_no_other(connect, relay, status):
    def users():
        return sorted(event["user_id"] for event in relay.received("events"))

    refusal = status, {}, b'{"error": {"code": "unreadable_record", "message": ""}}'
    relay.faults["/v1/events"] = lambda request: (
        refusal if b"held" in request.body else relay.forward(request)
    )
    client = connect()
    client.track("held")
    eventually(lambda: relay.asked("/v1/events"))
    client.track("later")
    # The client has had the answer to one batch once it sends the next.
    eventually(lambda: users() == ["later"] and b"held" in relay.asked("/v1/events")[-1].body)
    client.close(timeout=0)
    relay.faults.clear()
    successor = connect()
    assert successor.flush(20)
    assert (users(), client.dropped.events, successor.dropped.events) == (["held", "later"], 0, 0)


def test_a_batch_that_is_under_way_at_the_close_counts_once(
    sqlite_server, connect, relay, monkeypatch
):
    key, may_answer = sqlite_server.create()["key"], threading.Event()
    client = connect()

    def hold_the_answer(request):
        reply = relay.forward(request)
        may_answer.wait(60)
        return reply

    relay.faults["/v1/events"] = hold_the_answer
    with client._sender.events.lock:  # They go as one batch.
        client.track("u", experiment=key)
        client.track("u", experiment=key, group="misspelt")
    eventually(lambda: sum(group["received"] for group in sampled(sqlite_server, key).values()))
    with monkeypatch.context() as hurried:
        hurried.setattr(sender, "LAST_REPORT_SECONDS", 0)
        client.close(timeout=0)
    may_answer.set()
    client.close()  # It waits for the thread.
    successor = connect()
    assert successor.flush()
    first, again = relay.asked("/v1/events")
    assert first.body == again.body
    assert sum(group["received"] for group in sampled(sqlite_server, key).values()) == 1
    assert (client.dropped.events, successor.dropped.events) == (0, 1)


def test_a_numpy_array_is_a_list(sqlite_server, connect, relay):
    key = sqlite_server.create(targeting=IN_US)["key"]
    client = connect()
    assert client.assign(key, "in", {"country": np.array(["FR", "US"])}).reason == "assigned"
    assert client.assign(key, "out", {"country": np.array(["FR"])}).reason == "not_targeted"
    client.track("in", payload=np.arange(2))
    assert client.flush()
    [event] = relay.received("events")
    assert (event["attributes"]["country"], event["payload"]) == (["FR", "US"], [0, 1])
