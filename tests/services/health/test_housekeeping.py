from datetime import UTC, datetime, timedelta

from assign.sdk import Client
from assign.services.config.experiments import list_experiments
from assign.services.health.housekeeping import read_upkeep
from assign.store.config.history import changes
from tests.support.events import moment
from tests.support.servers import answer, unique
from tests.support.waiting import eventually

DAY = 86_400


def upkeep(store, days_later=0):
    now = datetime.now(UTC) + timedelta(days=days_later)
    return read_upkeep(store.database, list_experiments(store.database), now)


def stale(store, days_later=0):
    return {key: each.stale for key, each in upkeep(store, days_later).items() if each.stale}


def test_the_last_exposure_heeds_a_return_and_not_the_order_of_arrival(store):
    store.create()
    assert upkeep(store)["checkout"].last_exposure_at is None
    times = [moment(-days * DAY) for days in (3, 1, 2)]
    for time in times:
        store.expose(["regular"], time)
    assert upkeep(store)["checkout"].last_exposure_at == datetime.fromisoformat(times[1])


def test_no_traffic_counts_from_the_last_exposure_or_start(store):
    def dated_later(key):
        with store.database.write() as connection:
            later = datetime.now(UTC) + timedelta(days=5)
            connection.execute(
                changes.update().filter_by(key=key, action="changed").values(time=later)
            )

    for key in ("silent", "tagged", "busy"):
        store.create(key)
    for key in ("draft", "started-late"):
        store.create(key, status="draft")
    store.create("scheduled", start_at=moment(30 * DAY))
    store.expose(["user"], moment(120), "busy")
    store.change("tagged", tags=["old"])
    store.change("started-late", status="running")
    for key in ("tagged", "started-late"):
        dated_later(key)
    assert stale(store, 6) == {}
    assert stale(store, 7 + 60 / DAY) == {"silent": "no_traffic", "tagged": "no_traffic"}
    assert stale(store, 13).keys() == {"silent", "tagged", "busy", "started-late"}


def test_it_is_decided_until_stopped_and_then_stale_while_asked_for(store):
    store.create_metric("purchase")
    store.create(metrics=[{"key": "purchase", "role": "goal"}])
    users = [f"user-{n}" for n in range(1_000)]
    store.expose(users, moment())
    store.results()
    assert stale(store) == {}
    buyers = [u for n, u in enumerate(users) if n % 5 == 0 or store.decide(u).group == "treatment"]
    store.send([{"id": u, "user_id": u, "name": "purchase", "time": moment()} for u in buyers])
    assert store.results().outcome == "ship"
    assert stale(store) == {"checkout": "decided"}

    asks = store.worker.clients.asks
    asks.note(store.change(name="Still running").definition())
    stopped = store.change(status="stopped", winner="treatment")
    asks.save()
    assert stale(store) == {}
    asks.note(stopped.definition())
    asks.save()
    assert (stale(store), stale(store, 2)) == ({"checkout": "still_asked_for"}, {})


def test_every_way_of_asking_by_name_is_noticed(sqlite_server):
    server, tag, user = sqlite_server, unique(), {"user_id": "user"}
    ways = ("http", "batch", "ofrep", "sdk", "page", "in-bulk")
    keys = {way: server.create(tags=[tag], public=True)["key"] for way in ways}
    for way, key in keys.items():
        server.change(key, status="archived" if way == "batch" else "stopped")
    context = {"context": {"targetingKey": "user"}}
    for path, body in [
        ("/v1/assign/all", user),
        ("/ofrep/v1/evaluate/flags", context),
        ("/v1/assign", user | {"experiment": keys["http"]}),
        ("/v1/assign/batch", {"experiment": keys["batch"], "users": [user]}),
        (f"/ofrep/v1/evaluate/flags/{keys['ofrep']}", context),
    ]:
        answer(server.service.post(path, json=body))
    page = server.client("browser")
    answer(page.post("/v1/assign/all", json=user))
    answer(page.post("/v1/assign", json=user | {"experiment": keys["page"]}))
    with Client(server.url, server.service.token, start_timeout=30) as client:
        assert client.assign(keys["sdk"], "user").reason == "stopped"

    def listed():
        found = answer(server.admin.get("/v1/housekeeping", params={"tag": tag, "stale": True}))
        return {each["key"]: each["stale"] for each in found["experiments"]}

    del keys["in-bulk"]
    eventually(lambda: listed() == dict.fromkeys(keys.values(), "still_asked_for"))
