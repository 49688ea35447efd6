import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from assign.errors import Invalid
from assign.services.config.history import HistoryQuery, read_history
from assign.services.data import erasures
from assign.services.data.erasures import NewErasure, erase_user, list_erasures
from assign.services.data.retention import Pruner
from assign.services.reviews.reports import read_report
from assign.services.reviews.reviews import close_review
from assign.services.samples import draws
from assign.store.data import transfer
from tests.support.admin import person
from tests.support.events import LONG_AGO, backfill, draw, health, live, moment, samplers, send
from tests.support.servers import HALVES, Server, answer, unique
from tests.support.stores import contents, documented

KINDS = ("uniform", "weighted", "recent", "users")
# JSON spells it in two ways, and LIKE gives two of its characters a meaning.
USER = "zoë_%@example.com"
SECRET = "her-street-address"


def erase(store, user_id=USER, reason=""):
    return erase_user(store.worker, "test", NewErasure(user_id=user_id, reason=reason))


def holders(store, text):
    """The tables and files in which the text is, whichever way it is spelt."""
    spellings = text, json.dumps(text)[1:-1]
    found = set()
    with store.database.read() as connection:
        for table in transfer.every_table():
            rows = connection.exec_driver_sql(f"SELECT * FROM {table.name}")
            cells = " ".join(str(cell) for row in rows for cell in row)
            found |= {table.name for spelling in spellings if spelling in cells}
    for path in filter(lambda path: path.is_file(), store.settings.data_dir.rglob("*")):
        with suppress(FileNotFoundError):  # A running server's journal comes and goes.
            data = path.read_bytes()
            found |= {path.suffix for spelling in spellings if spelling.encode() in data}
    return found


def her_events(count=12, **fields):
    own = {"user_id": USER, "payload": {"to": SECRET}, "experiment": "checkout"}
    return [event | own | fields for event in live(count, USER)]


def leave_traces(store):
    """Returns the batches that were sent, and the draws."""
    listed = [{"any": [{"attribute": "user_id", "op": "not_in", "value": ["someone", USER]}]}]
    store.create("listed", targeting=listed, overrides={USER: "control", "tester": "control"})
    store.create(samplers=samplers(40), overrides={USER: "control"}, reason=f"QA for {USER}.")
    store.change(overrides={})
    store.create("plain")
    store.expose([USER, *map(str, range(9))], moment(), "plain")
    store.expose([USER], moment(), "plain", wrongly=True)
    batches = [
        [*her_events(), *live(20, experiment="checkout")],
        her_events(1, id=f"{USER}-refused", experiment="absent"),
        her_events(1, id=f"{USER}-misfiled", group="absent"),
        her_events(1, id=f"{USER}-named", group=store.decide(USER).group),
    ]
    for batch in batches:
        store.send(batch)
    # With that group added, a replay would take in the refused event, so manifests list it.
    store.change(groups=[*HALVES, {"key": "absent", "weight": 0}])
    manifests = [store.draw(kind) for kind in KINDS]
    for manifest in manifests[::3]:
        store.review(manifest.id, note=f"like {USER}, slow")
    store.answer(USER, 1e9)
    store.worker.exposures.start()
    store.worker.exposures.stop()
    return batches, manifests


def test_nothing_of_the_user_is_left_or_comes_back(store):
    batches, manifests = leave_traces(store)
    assert holders(store, USER) - {".db"} == {
        *("changes", "config_items", "first_exposures", "mismatched_users", "mismatch_examples"),
        *("events", "refused_events", "draws", "draw_events", "review_verdicts"),
        "refusal_examples",
    }
    assert [event.user_id for event in manifests[0].refused] == [USER]
    before = store.health("plain")

    erased = erase(store, reason=f"Request 17 from {USER}")

    assert holders(store, USER) == holders(store, SECRET) == set()
    assert (erased.exposures, erased.sampled_events) == (3, 13)
    assert set(erased.draws) == {manifest.id for manifest in manifests}
    assert erased.experiments == ["checkout", "listed"]
    assert store.decide("tester", "listed").reason == "override"
    assert store.decide(USER, "listed").group == "control"  # By an override under a sealed id.
    [record] = list_erasures(store.database)
    assert (record.reason, bool(record.completed_at)) == ("Request 17 from ██████", True)
    assert read_history(store.database, HistoryQuery(kind="erasure")).changes[0].key == record.id

    samples = [store.sample(kind) for kind in KINDS]
    store.send(batches[0])
    assert [store.sample(kind) for kind in KINDS] == samples
    for batch in batches:
        store.send(batch)
    store.send([*her_events(30), *her_events(1, id="new", experiment="absent")])
    store.expose([USER], moment(), "plain")
    store.expose([USER], moment(), "plain", wrongly=True)
    store.draw("users")
    assert holders(store, USER) == holders(store, SECRET) == set()
    after = store.health("plain")
    assert (after.users, after.mismatches) == (before.users, before.mismatches)
    assert (after.erased_exposures, after.mismatch_examples) == (2, [])


def test_the_sqlite_file_keeps_nothing_in_pages_that_were_freed_earlier(new_store):
    store = new_store()
    store.create()
    with store.database.write() as connection:
        connection.exec_driver_sql("PRAGMA secure_delete = OFF")  # As SQLite is usually built.
    store.send(her_events(200))
    with store.database.write() as connection:
        connection.exec_driver_sql("DELETE FROM events")
    assert holders(store, USER) == {".db"}
    erase(store)
    assert holders(store, USER) == set()


def test_a_review_loses_the_users_items_and_its_report_says_so(store):
    store.create(samplers=samplers(40))
    store.send([*her_events(5), *live(20, experiment="checkout")])
    by_event, by_user = store.draw(), store.draw("users")
    store.review(by_event.id, limit=15)
    erase(store)
    for manifest, erased in ((by_event, 5), (by_user, 1)):
        store.review(manifest.id)
        close_review(store.database, "test", manifest.id)
        report = read_report(store.database, manifest.id)
        assert (report.progress.items, report.progress.reviewed) == (20, 20)
        groups = report.results.groups.values()
        assert sum(group.counted for group in groups) == 20
        assert sum(group.erased for group in groups) == erased
    assert [summary.events for summary in draws.list_draws(store.database)] == [20, 20]


def test_a_short_id_is_not_blacked_out_of_unrelated_prose(store):
    targeting = [{"attribute": "age", "op": "in", "value": [50]}]
    store.create("ramped", targeting=targeting, reason="Ramp to 50 percent")
    listed = [{"attribute": "user_id", "op": "in", "value": [49, 50]}]
    store.create("listed", targeting=listed)
    store.create(overrides={"50": "control", "500": "control"}, reason="For 50 and 500")
    store.expose(["5"], moment(), "checkout")
    erased = erase(store, 50)
    assert erased.experiments == ["checkout", "listed"]
    decide = store.worker.config.current.snapshot.decide
    assert [bool(decide("listed", str(n), {}, 0).group) for n in (49, 50)] == [True, False]
    reasons = {change.reason for change in read_history(store.database, HistoryQuery()).changes}
    assert reasons == {"", "Ramp to 50 percent", "For ██ and 500", "A user was erased"}
    assert store.worker.config.current.experiments["ramped"].targeting == targeting
    assert store.decide("500").reason == "override"
    assert store.exposed() == {"5"}


def test_a_pruned_users_fingerprint_goes_too(store):
    store.create()
    store.expose([USER, "other"], LONG_AGO.isoformat())
    Pruner(store.database, store.settings.model_copy(update={"keep_exposures_days": 1})).prune("t")
    erase(store)
    assert len(contents(store.database)["pruned_users"]) == 1


def test_an_erasure_that_is_cut_short_shows_and_can_be_repeated(store, monkeypatch):
    store.create()
    store.send(her_events())
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):  # noqa: PT012
        patch.setattr(erasures, "erase_events", lambda *_: 1 / 0)
        erase(store)
    assert [each.completed_at for each in list_erasures(store.database)] == [None]
    assert store.draw().erased == 12  # The samples still hold the events, and a draw does not.
    assert holders(store, USER) - {".db"} == {"events"}
    erase(store)
    assert holders(store, USER) == set()
    assert [bool(each.completed_at) for each in list_erasures(store.database)] == [True]
    with pytest.raises(Invalid, match="already erased"):
        erase(store, store.draw().erased_users[0])


def test_writers_that_race_an_erasure_leave_nothing(store, new_store):
    store.create(samplers=samplers(10))
    others = [new_store(store.settings.database_url) for _ in range(3)]
    stop, begun = threading.Event(), threading.Barrier(4)

    def keep(act):
        act(0)
        begun.wait(20)
        for n in range(1, 1_000):
            if stop.wait(0.01):
                return
            act(n)

    acts = [
        lambda n: others[0].send([e | {"id": f"{n}-{e['id']}"} for e in her_events(5)]),
        lambda n: others[1].expose([USER, f"user-{n}"], moment(-n), wrongly=bool(n % 2)),
        lambda n: others[2].draw("users"),
    ]
    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(keep, act) for act in acts]
        try:
            begun.wait(20)
            erase(store)
        finally:
            stop.set()
    assert [writer.result() for writer in writers] == [None] * 3
    assert holders(store, USER) == set()


def test_erasing_through_a_server_and_replaying_the_draw(tmp_path, new_store, shell):
    with Server(tmp_path) as server:
        server.create(key="checkout", samplers=samplers(20))
        events = backfill("checkout", 200)
        send(server.service, events)
        before = draw(server, "checkout")
        drawn = {id for group in before["groups"].values() for id in group["event_ids"]}
        first, second = sorted({event["user_id"] for event in events if event["id"] in drawn})[:2]
        for user_id in (first, USER):
            question = {"experiment": "checkout", "user_id": user_id}
            answer(server.service.post("/v1/assign", json=question))
        answer(server.admin.post("/v1/erasures", json={"user_id": USER}), 201)
        assert holders(new_store(), USER) == set()
        erased = answer(server.admin.post("/v1/erasures", json={"user_id": first}), 201)
        assert erased["draws"] == [before["id"]]
        printed = shell(documented("assign erase").replace("user-42", second))
        assert json.loads(printed.stdout)["draws"] == [before["id"]]
        assert len(answer(server.admin.get("/v1/erasures"))["erasures"]) == 3
        assert health(server, "checkout")["erased_exposures"] >= 1
        manifest = answer(server.admin.get(f"/v1/draws/{before['id']}"))
        assert server.log("draw_resealed")[0]["draw"] == before["id"]
        assert "example.com" not in (tmp_path / "log").read_text()
    gone = sum(event["id"] in drawn and event["user_id"] in (first, second) for event in events)
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, events)))
    replayed = shell("assign replay manifest.json log.jsonl")
    assert f"{40 - gone} events ({gone} erased)" in replayed.stdout
    assert f"erased on request: {gone} of the draw's events" in replayed.stderr
    assert "no store at" in shell("assign erase x", status=1, ASSIGN_DATA_DIR="typo").stderr


def test_only_admins_read_an_erasures_reason(sqlite_server):
    user_id, reason = unique("user"), unique("Complaint")
    key = sqlite_server.create(overrides={user_id: "control"})["key"]
    answer(
        sqlite_server.admin.post("/v1/erasures", json={"user_id": user_id, "reason": reason}), 201
    )
    reviewer = person(sqlite_server, "reviewer")
    for path in ("/history", f"/experiments/{key}/history"):
        page = reviewer.get(path).text
        assert reason not in page
        assert "A user was erased" in page
    assert reason not in sqlite_server.admin.get(f"/v1/experiments/{key}/history").text
    assert reason in sqlite_server.admin.get("/v1/history?kind=erasure").text


def test_an_old_export_does_not_bring_the_id_back(new_store, shell):
    store = new_store()
    store.create(overrides={USER: "treatment"}, hypothesis=f"As {USER} asked.")
    shell("assign export > old.yaml")
    erase(store)
    assert "who was erased" in shell("assign apply old.yaml", status=1).stderr
    assert holders(store, USER) == set()


def test_erasing_twice_keeps_the_first_record(store):
    erase(store, reason="First")
    records = list_erasures(store.database)
    again = erase(store, reason="Second")
    assert list_erasures(store.database) == records
    assert (again.id, again.reason, again.repeated) == (records[0].id, "First", True)


@pytest.mark.parametrize(
    ("user_id", "unrelated"),
    [("100000", "Ramp after 100000 users, or at 100000"), ("control", "More for control")],
)
def test_an_id_that_is_an_ordinary_word_stays_in_other_text(new_store, user_id, unrelated):
    store = new_store()
    store.create("other", reason=f"Asked for by user {user_id}.")
    store.create(overrides={user_id: "control"}, reason=f"QA for {user_id}, of 100000 users")
    store.change(name="Checkout", reason=unrelated)
    erase(store, user_id)
    reasons = {change.reason for change in read_history(store.database, HistoryQuery()).changes}
    assert reasons >= {unrelated, "Asked for by user ██████.", "QA for ██████, of 100000 users"}


def test_the_command_counts_each_event_once_and_says_when_nothing_matched(new_store, shell):
    store = new_store()
    store.create(samplers=samplers(40))
    store.send(her_events(4, user_id="user-42"))
    manifest = store.draw()
    assert "Nothing matched" in shell("assign erase User-42").stderr
    printed = shell("assign erase user-42")
    erased = json.loads(printed.stdout)
    assert (erased["sampled_events"], erased["found"]) == (4, True)
    assert "(checkout, frozen" in erased["draw_names"][manifest.id]
    assert "Nothing matched" not in printed.stderr
