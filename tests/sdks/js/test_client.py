import json
import signal
import stat

import pytest

from assign.engine.meanings import KNOWN
from assign.sdk import Client
from tests.support.events import health, received, sample
from tests.support.ports import free_port
from tests.support.servers import answer, unique
from tests.support.waiting import eventually

IN_US = [{"attribute": "country", "op": "in", "value": ["US"]}]


def reason(node, key):
    return node.value("client.assign(given, 'u', {}, { expose: false }).reason", key)


def expose(node, key, count):
    node.run("for (let n = 0; n < given[1]; n++) client.assign(given[0], n)", [key, count])


def users(server, key):
    return sum(health(server, key)["users"].values())


def test_follows_changes_and_keeps_its_config_through_bad_answers(sqlite_server, node, relay):
    key = sqlite_server.create()["key"]
    node.connect(relay.url + "/")
    relay.await_polls()
    assert [poll.status for poll in relay.asked("/v1/config")[:3]] == [200, 304, 304]
    assert not node.log()

    older = sqlite_server.service.get("/v1/config").content
    sqlite_server.change(key, status="paused")
    assert node.value("client.refresh()")
    assert reason(node, key) == "paused"
    assert 0 <= node.value("client.configAge") < 20

    for reply in [
        (200, {}, older),  # from a replica that lags
        (200, {"content-length": len(older)}, older[:-9]),
        (200, {}, b"[]"),
        (200, {}, json.dumps(json.loads(older) | {"format": 2}).encode()),
        (302, {"location": "/elsewhere"}, b""),
        (401, {}, b""),
        None,
    ]:
        relay.faults["/v1/config"] = lambda request, reply=reply: reply
        assert not node.value("client.refresh()")
        assert reason(node, key) == "paused"
    assert "until the token is replaced" in node.log()
    assert not relay.asked("/elsewhere")

    relay.faults.clear()
    sqlite_server.change(key, status="running")
    eventually(lambda: reason(node, key) == "assigned")


@pytest.mark.parametrize("lost", [{"store_id": "another"}, {"config_version": 2**52}])
def test_takes_the_config_of_a_replaced_store(sqlite_server, node, relay, lost):
    key = sqlite_server.create()["key"]
    held = answer(sqlite_server.service.get("/v1/config")) | lost
    relay.answer("/v1/config", 200, json.dumps(held).encode())
    node.connect(relay.url)
    expose(node, key, 1)
    assert node.value("client.flush()")
    assert node.value("client.dropped.exposures") == ("store_id" in lost)

    relay.faults.clear()
    eventually(lambda: "users may change groups" in node.log())
    expose(node, key, 1)
    assert node.value("client.flush()")
    assert relay.asked("/v1/exposures")[1].status == 200


def test_starts_from_a_saved_config_or_gives_defaults(sqlite_server, node, relay, tmp_path):
    key, path = sqlite_server.create()["key"], tmp_path / "state/config.json"
    away = f"http://127.0.0.1:{free_port()}"
    node.connect(relay.url, snapshotPath=str(path))
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    node.run("await client.close()")

    node.connect(away, snapshotPath=str(path))
    assert (reason(node, key), node.value("client.configAge")) == ("assigned", None)

    path.write_text(path.read_text()[:-5])
    node.connect(away, snapshotPath=str(path))
    found = node.value("client.assign(given, 'u', null, { default: 'mine' })", key)
    assert (found["group"], found["reason"]) == ("mine", "no_config")
    assert "is of no use" in node.log()


def test_only_connect_refuses_bad_input(sqlite_server, node, relay):
    key = sqlite_server.create(targeting=IN_US)["key"]
    bad = [["ftp://x", "t"], [relay.url, None], [relay.url, "t", {"pollSeconds": 0}]]
    refusals = node.value(
        "Promise.all(given.map((each) => Client.connect(...each).catch((e) => e.message)))", bad
    )
    assert [message.split()[0] for message in refusals] == ["url", "token", "pollSeconds"]

    node.connect(relay.url)
    reasons = node.run(
        """
        logger.warn = () => { throw new Error() };
        const cycle = {};
        cycle.self = cycle;
        for (const event of [[], ["u", "n", NaN], ["u", "n", "5"], ["u", "n", { payload: cycle }],
          ["u", "n", { time: 5 }], ["u", "n", { payload: "x".repeat(1e6) }], ["u", 5]]) {
          client.track(...event);
        }
        client.track("u", "good", { id: 2n ** 64n, payload: [2n ** 64n + 1n, new Set([1])] });
        await client.flush();
        return [[], [Symbol()], ["__proto__", "u"], [given, 2 ** 53], [given, "u", "US"],
          [given, "u", { get country() { throw null } }],
          [given, "u", Object.create({ country: "US" })],
          [given, "u", { toJSON: () => ({ country: new Set(["US"]) }) }, null],
        ].map((question) => client.assign(...question).reason);
        """,
        key,
    )
    assert reasons == [
        *["unknown_experiment"] * 3,
        *["invalid_input"] * 3,
        "not_targeted",
        "assigned",
    ]
    assert node.value("client.dropped") == {"exposures": 0, "events": 7}
    good = relay.received("events")[-1]
    assert (good["id"], good["payload"]) == (str(2**64), [2**64 + 1, [1]])


def test_callbacks_get_what_is_sent_and_cannot_spoil_it(sqlite_server, node, relay):
    key = sqlite_server.create(targeting=IN_US, unit="account")["key"]
    handed = node.run(
        """
        const [url, key] = given, handed = [];
        function keep(record) {
          handed.push({ ...record });
          record.user_id = "";
          throw new Error("full");
        }
        const onEvent = async (record) => keep(record);
        client = await Client.connect(url, "t", {
          logger, onExposure: keep, onEvent, startTimeoutSeconds: 20,
        });
        for (const account of [1, 1, 2]) client.assign(key, "ann", { country: "US", account });
        client.track("ann", "purchase", 59.9, { experiment: key });
        client.track("ann", "view");
        for (const time of [new Date(), new Date(Date.now() - 60_000)])
          client.track("ann", "dated", { experiment: key, time });
        await client.close();
        return handed;
        """,
        [relay.url, key],
    )
    first, second, purchase, view, dated, earlier = handed
    assert handed == relay.received("exposures") + relay.received("events")
    assert (first["attributes"], second["attributes"]) == ({"account": "1"}, {"account": "2"})
    assert (purchase["group"], purchase["attributes"]) == (second["group"], {"account": "2"})
    assert view.keys() == {"id", "user_id", "time", "name", "config_version"}
    assert (dated["group"], dated["attributes"]) == (purchase["group"], purchase["attributes"])
    assert "group" not in earlier
    assert node.log().count("failed: full") == 2
    assert node.value("client.dropped") == {"exposures": 0, "events": 0}
    assert users(sqlite_server, key) == 2


def test_reports_segments_and_holdout_members_as_python_does(sqlite_server, node, relay):
    holdout = {"key": unique(), "traffic": 30, "unit": "org.id"}
    answer(sqlite_server.admin.post("/v1/holdouts", json=holdout), 201)
    settings = {"holdout": holdout["key"], "unit": "org.id", "targeting": IN_US, "traffic": 70}
    keys = [sqlite_server.create(segments=["plan", "org.size"], **settings)["key"] for _ in "ab"]
    plans = ["pro", 3, True, 1e-7, None, ["pro"], "", "🙂" * 200, "x" * 201, "\ud83d"]
    people = [
        (n % 90, {"country": ["US", "US", "FR"][n % 3], "plan": plans[n % 10], "org": org})
        for n in range(150)
        for org in [{"id": n % 70 or None, "size": n}]
    ]
    questions, expected = [(key, *person) for person in people for key in keys], []
    with Client(relay.url, "t", on_exposure=expected.append, start_timeout=20) as client:
        for question in questions:
            client.assign(*question)
        assert client.flush(20)
    relay.requests.clear()

    node.connect(relay.url)
    node.run("for (const each of given) client.assign(...each); await client.close()", questions)

    found = relay.received("exposures")
    assert [each | {"time": 0} for each in found] == [each | {"time": 0} for each in expected]
    assert {each["group"] for each in found} == {"control", "treatment", "held_out", "included"}
    assert not node.log()


def test_a_batch_is_sent_unchanged_until_it_is_confirmed(sqlite_server, node, relay):
    key = sqlite_server.create()["key"]
    replies = [(503, {}, b""), (200, {}, b"<html>"), None]

    def lose_the_answer(request):
        reply = relay.forward(request)
        return replies.pop() if replies else reply

    relay.faults["/v1/exposures"] = lose_the_answer
    node.connect(relay.url)
    expose(node, key, 10)
    node.run("client.flush()")
    eventually(lambda: relay.asked("/v1/exposures"))
    expose(node, key, 1_500)
    assert node.value("client.flush()")

    bodies = [request.body for request in relay.asked("/v1/exposures")]
    assert len(bodies) == 6
    assert sorted(len(json.loads(body)["exposures"]) for body in set(bodies)) == [10, 490, 1_000]
    assert users(sqlite_server, key) == 1_500


def test_only_the_record_at_fault_is_dropped(node, relay):
    relay.faults["/v1/events"] = lambda request: (
        (413, {}, b"") if b"poison" in request.body else relay.forward(request)
    )
    node.connect(relay.url)
    node.run("for (const name of given) client.track('u', name)", ["a", "b", "poison", "c", "d"])
    assert node.value("client.flush()")
    assert [event["name"] for event in relay.received("events")] == ["a", "b", "c", "d"]
    assert node.value("client.dropped.events") == 1


def test_a_full_queue_drops_and_health_says_so(sqlite_server, node, relay):
    key, name = sqlite_server.create()["key"], unique("shop")
    node.connect(relay.url, maxQueued=5, name=name, spoolDir=__file__)  # so it has only memory
    expose(node, key, 8)
    assert node.value("client.flush()")
    expose(node, key, 8)  # The dropped ones are new again.
    assert node.value("client.flush()")
    assert users(sqlite_server, key) == 8

    relay.answer("/v1/exposures", 503)
    expose(node, key, 10)
    node.run("await client.close(0.05)")

    assert reason(node, key) == "assigned"
    assert "the queue is full" in node.log()

    def listed():
        found = health(sqlite_server, key)["clients"]
        return [(c["state"], c["dropped_exposures"]) for c in found if c["name"] == name]

    eventually(lambda: listed() == [("closed", 5)])
    assert set(json.loads(relay.asked("/v1/clients")[0].body)["version"].split("+")[1:]) == KNOWN


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("", 0),
        ("process.exit(3)", 3),
        ("throw new Error('a crash')", 1),
        ("process.kill(process.pid, 'SIGINT')", -signal.SIGINT),
        ("process.kill(process.pid, 'SIGTERM')", -signal.SIGTERM),
        (
            "process.once('SIGTERM', () => setTimeout(() => {"
            "client.assign(given, 'late'); process.exit(4) })); process.kill(process.pid)",
            4,
        ),
    ],
    ids=["by itself", "exit", "crash", "SIGINT", "SIGTERM", "its own handler"],
)
def test_nothing_is_lost_however_the_process_ends(sqlite_server, node, relay, ending, status):
    key = sqlite_server.create()["key"]
    failures = [None]
    relay.faults["/v1/events"] = lambda sent: failures.pop() if failures else relay.forward(sent)
    node.connect(relay.url)
    node.start(f"client.assign(given, 'ann'); client.track('ann', 'purchase'); {ending}", key)

    if not ending:
        node.process.stdin.close()

    assert node.process.wait(60) == status
    assert users(sqlite_server, key) == 1 + ("late" in ending)
    # A batch that is under way as the process ends is sent again, and counts once.
    assert {event["name"] for event in relay.received("events")} == {"purchase"}
    assert received(sample(sqlite_server, key)) == 1
    eventually(lambda: any(json.loads(each.body)["closed"] for each in relay.asked("/v1/clients")))


def test_an_old_config_is_refreshed_but_an_outage_slows_one_call(node, relay):
    def polls(seconds):
        before = len(relay.asked("/v1/config"))
        node.run("for (let n = 0; n < 3; n++) await client.refreshIfOlder(given)", seconds)
        return len(relay.asked("/v1/config")) - before

    node.connect(relay.url, pollSeconds=1_000)
    assert polls(600) == 0
    relay.answer("/v1/config", 503)
    node.run("const { now } = Date; Date.now = () => now() + 700_000")
    assert polls(600) == 1
    relay.faults.clear()
    node.run("const { now } = Date; Date.now = () => now() + 700_000")
    assert polls(600) == 1
    assert node.value("client.configAge") < 600


def test_openfeature_tracks_through_the_client(node, relay):
    node.connect(relay.url)
    node.run(
        """
        const { OpenFeature } = await import("@openfeature/server-sdk");
        const { AssignProvider } = await import("ab-assign/openfeature");
        await OpenFeature.setProviderAndWait(new AssignProvider(client));
        const user = { targetingKey: "ann", country: "US" };
        OpenFeature.getClient().track("purchase", user, { value: 59.9, cart: 3 });
        OpenFeature.getClient().track("nobody's");
        await OpenFeature.close();
        """
    )
    [event] = relay.received("events")
    assert (event["user_id"], event["name"], event["value"]) == ("ann", "purchase", 59.9)
    assert (event["attributes"], event["payload"]) == ({"country": "US"}, {"cart": 3})
    assert node.value("client.dropped.events") == 1


def test_tells_which_stopped_experiments_are_still_asked_for(sqlite_server, node, relay):
    running, stopped = (sqlite_server.create()["key"] for _ in range(2))
    sqlite_server.change(stopped, status="stopped")
    node.connect(relay.url)
    assert [reason(node, key) for key in (running, stopped)] == ["assigned", "stopped"]
    [told] = eventually(lambda: relay.asked("/v1/asks"))
    assert (told.status, json.loads(told.body)) == (204, {"experiments": [stopped]})
