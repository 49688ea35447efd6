"""What is stored of an exposure, and how it comes out again."""

import csv
import io
import json
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime

import pyarrow.parquet as pq

from assign.server.worker import Worker
from assign.services.config.holdouts import NewHoldout, create_holdout
from assign.services.data.erasures import NewErasure, erase_user
from assign.services.data.retention import Pruner
from assign.services.ingest import exposure_exports as exports
from assign.services.ingest.exposure_exports import ExportRange
from assign.services.ingest.exposures import report_exposures
from tests.support.events import LONG_AGO, moment
from tests.support.servers import answer, unique
from tests.support.stores import contents

IN_US = [{"attribute": "country", "op": "in", "value": ["US"]}]


def seen(user_id, seconds=0, key="checkout", **attributes):
    fields = {"experiment": key, "user_id": user_id, "group": "control", "time": moment(seconds)}
    return fields | {"attributes": attributes}


def rows_of(export):
    return [row for page in export.pages() for row in page]


def test_a_unit_counts_once_with_the_segments_of_its_first_exposure(store):
    store.create(unit="account", segments=["country", "plan.seats"])
    now = time.time()
    first = store.answer("анна", now - 5, account=7, country="DE", plan={"seats": 3}, email="a@b")
    store.answer("bob", now, account="7", country="US")
    store.answer("no account", now, country="US")
    [row] = store.exported()
    assert (row["unit_id"], row["user_id"], row["group"]) == ("7", "анна", first.group)
    assert json.loads(row["segments"]) == {"country": "DE", "plan.seats": "3"}
    assert "a@b" not in str(contents(store.database))

    earlier = seen("carol", -60, account=7, country=["FR"], email="c@d") | {"group": first.group}
    receipt = report_exposures(store.worker, store.sender, [earlier, seen("dan")])
    assert [(each.index, each.code) for each in receipt.rejected] == [(1, "no_unit")]
    assert [(row["user_id"], row["segments"]) for row in store.exported()] == [("carol", None)]
    assert sum(store.health().users.values()) == 1


def test_segments_that_were_forgotten_can_be_sent_later(store):
    store.create(assigned_elsewhere=True, segments=["country"])
    bare = seen("ann")
    for country in (None, "DE", "FR"):
        store.report([bare | {"attributes": {"country": country}}])
    assert [row["segments"] for row in store.exported()] == ['{"country":"DE"}']
    assert store.health().days[0].users == {"control": 1, "treatment": 0}


def test_both_sides_of_a_holdout_are_recorded_before_the_targeting(store):
    create_holdout(store.database, "test", NewHoldout(key="year", traffic=30))
    store.create(holdout="year", targeting=IN_US, traffic=50, overrides={"tester": "control"})
    users = {f"user-{n}": "US" if n % 2 else "FR" for n in range(100)} | {"tester": "US"}
    reasons = {u: store.answer(u, time.time(), country=c).reason for u, c in users.items()}
    assert len(set(reasons.values())) == 5
    told = {"holdout": "year", "user_id": "told", "group": "held_out", "time": moment()}
    wrong = [told | {"holdout": "x"}, told | {"group": "x"}, told | {"experiment": "checkout"}]
    assert len(report_exposures(store.worker, store.sender, [told, *wrong]).rejected) == 3

    members = rows_of(exports.export_holdout(store.worker, "year", ExportRange()))
    assert {row["user_id"]: row["group"] for row in members} == {"told": "held_out"} | {
        user: "held_out" if reason == "holdout" else "included"
        for user, reason in reasons.items()
        if reason != "override"
    }
    exposed = {row["user_id"] for row in rows_of(exports.export_all(store.worker, ExportRange()))}
    assert exposed == {user for user, reason in reasons.items() if reason == "assigned"}


def test_an_export_is_the_table_at_its_cursor_whatever_is_replaced_meanwhile(store, monkeypatch):
    monkeypatch.setattr(exports, "PAGE_ROWS", 3)
    store.create(assigned_elsewhere=True)
    users = list("abcdefgh")
    store.report([seen(user) for user in users])
    before = store.exported()
    export = exports.export_experiment(store.worker, "checkout", ExportRange(after=0))
    pages = export.pages()
    first = next(pages)
    for seconds in (-10, -20):
        store.report([seen(user, seconds) for user in "aefi"])
    assert first + [row for page in pages for row in page] == before
    assert store.exported(until=export.cursor) == before

    held = {row["user_id"]: row["cursor"] for row in before}
    since = store.exported(after=export.cursor)
    assert sorted((row["user_id"], row["replaces"]) for row in since) == [
        (user, held.get(user)) for user in "aefi"
    ]
    assert store.exported(after=since[-1]["cursor"]) == []


def test_a_reader_that_follows_the_cursor_misses_and_repeats_nothing(store, monkeypatch):
    monkeypatch.setattr(exports, "PAGE_ROWS", 20)
    keys, sender = ["first", "holdout:second"], store.sender
    for key in keys:
        store.create(key, assigned_elsewhere=True)

    def write(seed):
        rng, worker, sent = random.Random(seed), Worker(store.settings), []
        with closing(worker.database):
            for _ in range(15):
                key = rng.choice(keys)
                batch = [seen(str(rng.randrange(300)), -rng.randrange(999), key) for _ in range(20)]
                assert not report_exposures(worker, sender, batch).rejected
                sent += batch
        return sent

    copy, cursor, is_done = {}, 0, False
    with ThreadPoolExecutor(4) as pool:
        writers = [pool.submit(write, seed) for seed in range(4)]
        while not is_done:
            is_done = all(writer.done() for writer in writers)
            export = exports.export_all(store.worker, ExportRange(after=cursor))
            for row in rows_of(export):
                assert row["cursor"] > cursor
                copy[cursor := row["cursor"]] = row
                if row["replaces"]:
                    del copy[row["replaces"]]
            cursor = export.cursor
    earliest = {}
    for each in (each for writer in writers for each in writer.result()):
        micros = round(datetime.fromisoformat(each["time"]).timestamp() * 1e6)
        unit = each["experiment"], each["user_id"]
        earliest[unit] = min(micros, earliest.get(unit, micros))
    found = [((row["experiment"], row["user_id"]), row["time"]) for row in copy.values()]
    assert sorted(found) == sorted(earliest.items())
    counted = {key: store.health(key).users["control"] for key in keys}
    assert counted == Counter(key for key, _ in earliest)


def test_erasure_and_retention_reach_units_members_and_replaced_rows(store):
    create_holdout(store.database, "test", NewHoldout(key="year", traffic=0))
    store.create(unit="account", segments=["city"], holdout="year")
    for now in (time.time(), time.time() - 9):
        store.answer("annabel", now, account="shared-account", city="Zurich")
        store.answer("robert", now, account="closed-account")
        store.worker.exposures.flush()
    for id in ("annabel", "closed-account"):
        erase_user(store.worker, "test", NewErasure(user_id=id))
    store.answer("robert", time.time(), account="closed-account")
    assert [(row["unit_id"], row["user_id"]) for row in store.exported()] == [
        ("shared-account", None)
    ]
    stored = str(contents(store.database))
    assert not [text for text in ("annabel", "Zurich", "closed-account") if text in stored]

    store.answer("carol", LONG_AGO.timestamp(), account="shared-account")
    store.worker.exposures.flush()
    settings = store.settings.model_copy(update={"keep_exposures_days": 30})
    assert Pruner(store.database, settings).prune("test")["exposures"] == 2
    left = contents(store.database)
    assert left["first_exposures"] == left["replaced_exposures"] == []


def test_every_format_has_the_same_rows_and_the_next_cursor(sqlite_server):
    key = sqlite_server.create(unit="account", segments=["country"])["key"]
    admin, path = sqlite_server.admin, f"/v1/experiments/{key}/exposures"
    start = admin.get("/v1/exposures", params={"after": ""}).headers["assign-cursor"]
    asked = {"experiment": key, "user_id": "007", "attributes": {"account": 1, "country": "Å"}}
    answer(sqlite_server.service.post("/v1/assign", json=asked))

    reply = admin.get(path, params={"format": "jsonl"})
    row = reply.json()
    assert (row["user_id"], row["unit_id"], row["segments"]) == ("007", "1", {"country": "Å"})
    assert reply.headers["assign-cursor"] == str(row["cursor"])
    assert admin.get("/v1/exposures", params={"after": start, "format": "jsonl"}).json() == row
    [cells] = csv.DictReader(io.StringIO(admin.get(path).text))
    assert (list(cells), cells["time"]) == (list(row), row["time"])
    assert json.loads(cells["segments"]) == row["segments"]
    for after, count in ((start, 1), (row["cursor"], 0)):
        content = admin.get(path, params={"format": "parquet", "after": after}).content
        typed = row | {"time": datetime.fromisoformat(row["time"]).astimezone(UTC)}
        typed["segments"] = '{"country":"Å"}'
        assert pq.read_table(io.BytesIO(content)).to_pylist() == [typed] * count
    for bad in ("x", "-1", "9" * 30):
        assert answer(admin.get(path, params={"after": bad}), 422)["error"]["field"] == "after"
    answer(admin.get(f"/v1/holdouts/{unique()}/exposures"), 404)
