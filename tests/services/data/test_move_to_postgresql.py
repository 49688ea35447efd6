import itertools
import threading

import psycopg
import pytest

from assign.errors import Conflict, Invalid, NotFound, Unavailable
from assign.services.data.move_to_postgresql import move_store, reopen_store
from assign.services.installation import open_store
from assign.services.reviews.reports import read_report
from assign.settings import Settings
from assign.store.data import sqlite_files, transfer
from tests.support.events import backfill, health, live, received, sample
from tests.support.ports import free_port
from tests.support.servers import Server, answer
from tests.support.stores import contents, documented
from tests.support.waiting import eventually


def move(store, url, progress=lambda table, rows: None):
    move_store(store.settings, url, "test", progress)


def tables_at(url):
    with psycopg.connect(url) as connection:
        query = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
        return [name for (name,) in connection.execute(query)]


@pytest.fixture
def target(postgres):
    return postgres.create_database()


def test_every_row_of_every_table_arrives_and_work_goes_on(new_store, target):
    old = new_store()
    manifest = old.fill()
    move(old, target)
    new = new_store(target)
    rows = contents(old.database)
    assert [table for table in rows if not rows[table]] == [], "add rows to Store.fill"
    assert contents(new.database) == rows
    assert new.sample("weighted") == old.sample("weighted")
    assert new.sign_in().account.role == "admin"
    # Each of these takes a number from a sequence.
    new.change(traffic=50)
    new.create("another")
    assert new.send([*backfill("another", 9), *live(1, seconds=3_600)]).accepted == 9
    new.review(manifest.id)
    assert read_report(new.database, manifest.id).progress.reviewed == 10


def test_exposures_that_were_only_spooled_arrive(new_store, target):
    old = new_store()
    old.create()
    old.answer("spooled", 1e9)
    move(old, target)
    assert new_store(target, "elsewhere").exposed() == {"spooled"}


def test_a_server_that_keeps_running_loses_nothing_and_says_so(tmp_path, target, shell):
    acknowledged, statuses, stop = [], set(), threading.Event()

    def keep_sending(client):
        for n in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
            events = live(1, f"batch-{n}", experiment="checkout")
            reply = client.post("/v1/events", json={"events": events})
            statuses.add(reply.status_code)
            acknowledged.extend(events if reply.status_code == 200 else [])
            stop.wait(0.02)

    with Server(tmp_path) as old:
        old.create(key="checkout")
        token, before = old.admin.token, old.groups("checkout", list(map(str, range(50))))
        sender = threading.Thread(target=keep_sending, args=[old.service])
        sender.start()
        try:
            eventually(lambda: acknowledged)
            shell(documented("assign store move"), NEW_URL=target)
            eventually(lambda: 503 in statuses)
        finally:
            stop.set()
            sender.join()
        assert statuses == {200, 503}
        eventually(lambda: old.admin.get("/readyz").status_code == 503)
        assert old.log("store_moved")
        refusal = answer(old.admin.post("/v1/layers", json={"key": "page"}), 503)
        assert "moved to PostgreSQL" in refusal["error"]["message"]
        answer(old.service.post("/v1/assign", json={"experiment": "checkout", "user_id": "late"}))
    with Server(tmp_path, target) as new:
        new.admin.headers["Authorization"] = f"Bearer {token}"
        assert new.groups("checkout", list(map(str, range(50)))) == before
        assert received(sample(new, "checkout")) == len(acknowledged)
        assert sum(health(new, "checkout")["users"].values()) == 1
        assert new.log("store_replaced") == []


def test_a_moved_file_is_refused_until_it_is_reopened(new_store, target, postgres):
    old = new_store()
    with pytest.raises(Conflict, match="not sealed"):
        reopen_store(old.settings, "test")
    move(old, target)
    with pytest.raises(Unavailable, match="moved to PostgreSQL"):
        old.create()
    with pytest.raises(Conflict, match="moved to PostgreSQL"):
        open_store(old.settings)
    with pytest.raises(Conflict, match="moved to PostgreSQL"):
        move(old, postgres.create_database())
    old.worker.config.refresh()
    assert old.worker.config.notice.kind == "moved"
    reopen_store(old.settings, "test")
    assert old.create().key == "checkout"
    assert old.worker.config.notice is None


def test_a_target_is_taken_only_while_it_holds_no_data(new_store, target, postgres):
    old, used = new_store(), new_store(target, "used")
    old.create()
    used.create("theirs")
    before = contents(used.database)
    with pytest.raises(Conflict, match="holds data"):
        move(old, target)
    assert contents(used.database) == before

    foreign = postgres.create_database()
    with psycopg.connect(foreign) as connection:
        connection.execute('CREATE TABLE "Their orders" AS SELECT 1')
    with pytest.raises(Conflict, match="Their orders"):
        move(old, foreign)

    only_migrated = new_store(url := postgres.create_database(), "empty")
    move(old, url)
    assert contents(only_migrated.database) == contents(old.database)


def interrupted(store, monkeypatch):
    def progress(table, rows):
        if table == "tokens":
            raise KeyboardInterrupt

    return progress, KeyboardInterrupt, None


def with_a_row_that_postgresql_refuses(store, monkeypatch):
    with store.database.write() as connection:
        connection.exec_driver_sql("UPDATE changes SET reason = 'a' || char(0)")
    return print, Conflict, "table changes could not be copied"


def with_a_strange_table(store, monkeypatch):
    with store.database.write() as connection:
        connection.exec_driver_sql("CREATE TABLE notes (text)")
    return print, Conflict, "notes is no part of assign"


def with_a_copy_that_alters_a_value(store, monkeypatch):
    stream = transfer._stream

    def altering(source, target, table):
        stream(source, target, table)
        target.exec_driver_sql("UPDATE changes SET actor = 'someone'")

    monkeypatch.setattr(transfer, "_stream", altering)
    return print, Conflict, "copy of table changes differs"


@pytest.mark.parametrize(
    "fault",
    [
        interrupted,
        with_a_row_that_postgresql_refuses,
        with_a_strange_table,
        with_a_copy_that_alters_a_value,
    ],
)
def test_a_move_that_fails_changes_neither_side(new_store, target, monkeypatch, fault):
    old = new_store()
    old.create()
    progress, error, message = fault(old, monkeypatch)
    before = contents(old.database)
    with pytest.raises(error, match=message):
        move(old, target, progress)
    assert tables_at(target) == []
    assert contents(old.database) == before
    assert old.change(traffic=10).traffic == 10


def test_a_target_that_is_lost_at_its_commit_leaves_no_two_stores(new_store, target, monkeypatch):
    old, seal = new_store(), sqlite_files.seal

    def seal_and_cut(connection):
        seal(connection)
        with psycopg.connect(target) as other:
            other.execute(
                "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
                "WHERE datname = current_database() AND pid <> pg_backend_pid()"
            )

    old.create()
    with monkeypatch.context() as patch, pytest.raises(Unavailable, match="store reopen"):  # noqa: PT012
        patch.setattr(sqlite_files, "seal", seal_and_cut)
        move(old, target)
    assert tables_at(target) == []
    reopen_store(old.settings, "test")
    move(old, target)
    assert new_store(target).decide("user").group == old.decide("user").group


def test_wrong_settings_are_named(new_store, target, tmp_path):
    old = new_store()
    for url in ("mysql://user:secret@localhost/db", f"sqlite:///{tmp_path}/other.db", "secret"):
        with pytest.raises(Invalid, match=r"^URL: must look like postgresql") as refusal:
            move(old, url)
        assert "secret" not in str(refusal.value)
    with pytest.raises(Unavailable):
        move(old, f"postgresql://assign@127.0.0.1:{free_port()}/db")
    with pytest.raises(NotFound, match="no store at"):
        move_store(Settings(data_dir=tmp_path / "misspelt"), target, "test", print)
    assert not (tmp_path / "misspelt").exists()
    with pytest.raises(Invalid, match="already names PostgreSQL"):
        move(new_store(target), target)
    assert old.create().key == "checkout"
