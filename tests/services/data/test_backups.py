import itertools
import sqlite3
import stat
import threading
from contextlib import closing

import pytest

from assign.errors import Conflict, Invalid, NotFound, Unavailable
from assign.services.config.history import HistoryQuery, read_history
from assign.services.data.backups import back_up, restore
from assign.settings import Settings
from tests.support.events import live
from tests.support.stores import contents, documented
from tests.support.waiting import eventually


def without_history(rows):
    """A restore records itself."""
    return {table: rows[table] for table in rows.keys() - {"changes", "store_state"}}


def test_the_documented_sqlite_commands_bring_everything_back(new_store, shell, tmp_path):
    store = new_store()
    store.fill()
    before = contents(store.database)
    shell(documented("assign store backup"))
    assert stat.S_IMODE((tmp_path / "monday.db").stat().st_mode) == 0o600
    store.change(traffic=5)
    store.send(live(30))
    shell(documented("assign store restore"))
    after = contents(store.database)
    assert without_history(after) == without_history(before)
    assert set(after["changes"]) > set(before["changes"])
    assert read_history(store.database, HistoryQuery(limit=1)).changes[0].action == "restored"


def test_the_documented_postgresql_commands_bring_everything_back(new_store, postgres, shell):
    store = new_store(url := postgres.create_database())
    manifest = store.fill()
    before = contents(store.database)
    shell(documented("(umask 077; pg_dump"), ASSIGN_DATABASE_URL=url)
    lost = store.change(traffic=5)
    shell(documented("pg_restore"), NEW_URL=(new_url := postgres.create_database()))
    restored = new_store(new_url)
    assert contents(restored.database) == before
    restored.review(manifest.id)
    assert restored.change(traffic=7).revision == lost.revision


def test_a_backup_taken_under_writes_holds_whole_batches(new_store, tmp_path):
    store, sent, stop = new_store(), [], threading.Event()
    store.create()

    def keep_sending():
        # No more events than a group's sample holds.
        for n in itertools.takewhile(lambda _: not stop.wait(0.005), range(1_000 // 7)):
            sent.append(store.send(live(7, f"batch-{n}", experiment="checkout")).accepted)

    sender = threading.Thread(target=keep_sending)
    sender.start()
    try:
        least = []
        eventually(lambda: sent)
        for n in range(4):
            stop.wait(0.05)
            least.append(sum(sent))
            back_up(store.settings, tmp_path / f"{n}.db")
    finally:
        stop.set()
        sender.join()
    assert least[-1] > 0
    for n, acknowledged in enumerate(least):
        restore(Settings(data_dir=tmp_path / str(n)), tmp_path / f"{n}.db", "test", replace=False)
        copy = new_store(folder=str(n))
        events = sum(len(group.events) for group in copy.sample().groups.values())
        assert events == 7 * len(contents(copy.database)["event_batches"]) >= acknowledged


def test_a_folders_name_is_not_read_as_part_of_a_url(new_store, tmp_path):
    folder = tmp_path / "why?100%41"
    back_up(new_store(folder=folder.name).settings, folder / "backup.db")
    assert set(tmp_path.rglob("*")) == {folder, folder / "assign.db", folder / "backup.db"}


def test_nothing_is_overwritten_or_invented_unasked(new_store, tmp_path, postgres):
    store, file = new_store(), tmp_path / "backup.db"
    back_up(store.settings, file)
    with pytest.raises(Conflict, match="never overwritten"):
        back_up(store.settings, file)
    with pytest.raises(Conflict, match="--replace"):
        restore(store.settings, file, "test", replace=False)
    with pytest.raises(Invalid, match="no folder"):
        back_up(store.settings, tmp_path / "missing" / "backup.db")
    with pytest.raises(NotFound, match="no store at"):
        back_up(Settings(data_dir=tmp_path / "misspelt"), tmp_path / "other.db")
    on_postgresql = Settings(database_url=postgres.url("postgres"))
    with pytest.raises(Invalid, match="pg_dump"):
        back_up(on_postgresql, tmp_path / "other.db")
    with pytest.raises(Invalid, match="pg_restore"):
        restore(on_postgresql, file, "test", replace=True)


def test_a_bad_backup_leaves_the_store_as_it_was(new_store, tmp_path):
    store, file = new_store(), tmp_path / "backup.db"
    store.create()
    back_up(store.settings, file)
    sound = file.read_bytes()
    with closing(sqlite3.connect(file)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    before = contents(store.database)
    for data, message in [
        (file.read_bytes(), "newer release"),
        (b"", "not a store of assign"),
        (b"id,user_id\n" * 100, "not a database"),
        (sound[: len(sound) // 2], "malformed|damaged"),
        (sound[:-4096] + bytes(4096), "malformed|damaged"),
    ]:
        file.write_bytes(data)
        with pytest.raises((Invalid, Conflict), match=message):
            restore(store.settings, file, "test", replace=True)
    assert contents(store.database) == before
    assert [path.name for path in store.settings.data_dir.iterdir()] == ["assign.db"]


def test_a_ruined_store_says_how_to_restore_it(new_store, tmp_path):
    store, file = new_store(), tmp_path / "backup.db"
    store.create()
    back_up(store.settings, file)
    ruined = store.settings.data_dir / "assign.db"
    ruined.write_bytes(b"x" * 8192)
    with pytest.raises(Unavailable, match="move that file away"):
        restore(store.settings, file, "test", replace=True)
    ruined.rename(tmp_path / "ruined.db")
    restore(store.settings, file, "test", replace=False)
    assert new_store().decide("user").group
