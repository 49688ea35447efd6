from datetime import timedelta

import pytest
from structlog.testing import capture_logs

from assign.services.config.snapshots import LiveConfig
from assign.services.data import store_notices
from assign.services.data.backups import back_up, restore
from tests.support.events import live
from tests.support.servers import HALVES, Server, answer
from tests.support.waiting import eventually


@pytest.fixture
def save(store, tmp_path, shell):
    """Backs the store up, and returns what restores it in place."""

    def save():
        if url := store.settings.database_url:
            shell(f"pg_dump --format custom --file saved.dump {url}")
            return lambda: shell(f"pg_restore --clean --single-transaction -d {url} saved.dump")
        back_up(store.settings, tmp_path / "saved.db")
        return lambda: restore(store.settings, tmp_path / "saved.db", "test", replace=True)

    return save


def notice_at_start(store, data_dir=None):
    config = LiveConfig(store.database)
    config.start(data_dir or store.settings.data_dir)
    config.stop()
    return config.notice


def test_a_restore_is_noticed_while_serving_and_no_version_is_reused(store, save):
    store.create()
    go_back = save()
    issued = [store.worker.config.current.identity[1]]
    for traffic in (10, 20, 30):
        store.change(traffic=traffic)
        issued.append(store.worker.config.current.identity[1])
    store.create("lost")
    assert store.worker.config.notice is None
    go_back()
    with capture_logs() as lines:
        # The version is already higher again by the time that this worker looks.
        store.change(traffic=40)
    config = store.worker.config
    assert [line["kind"] for line in lines if line["event"] == "store_replaced"] == ["restored"]
    assert config.notice.kind == "restored"
    assert list(config.current.experiments) == ["checkout"]
    assert config.current.identity[1] > max(issued)


def test_a_restore_is_noticed_across_a_restart_by_every_worker(store, save, monkeypatch):
    store.create()
    go_back = save()
    assert notice_at_start(store) is None
    store.change(traffic=10)
    assert notice_at_start(store) is None
    go_back()
    first = notice_at_start(store)
    assert first.kind == "restored"
    assert notice_at_start(store) == first
    monkeypatch.setattr(store_notices, "NOTICE_LIFE", timedelta(0))
    assert notice_at_start(store) is None


def test_spooled_exposures_of_a_lost_phase_are_not_counted_in_its_successor(store, save):
    def spool(user_id):
        store.answer(user_id, 1e9)

    def reweight(weight):
        store.change(groups=[HALVES[0] | {"weight": weight}, HALVES[1]], confirm_moves=True)

    store.create()
    go_back = save()
    store.change(name="Renamed")
    spool("kept")
    reweight(1)
    spool("lost")
    go_back()
    reweight(99)
    spool("new")
    assert store.exposed() == {"kept", "new"}


def test_a_file_put_in_the_stores_place_is_noticed_and_no_cache_survives(new_store):
    store, other = new_store(), new_store(folder="other")
    created = store.create()
    other.create()
    with other.database.write() as connection:  # Only the salt and the seeds now tell them apart.
        stamp = created.document()["updated_at"]
        for table, column in (("config_items", "document"), ("changes", "after")):
            change = f"{column} = json_set({column}, '$.updated_at', '{stamp}')"
            connection.exec_driver_sql(f"UPDATE {table} SET {change}")
    store.send(live(20, "before", experiment="checkout"))
    (other.settings.data_dir / "assign.db").replace(store.settings.data_dir / "assign.db")
    store.worker.config.refresh()
    assert store.worker.config.notice.kind == "other_store"
    store.send(live(50, experiment="checkout"))
    filed = [(key, e.item) for key, group in store.sample().groups.items() for e in group.events]
    assert len(filed) == 50
    assert all(store.decide(event["user_id"]).group == key for key, event in filed)


def test_a_damaged_or_unwritable_note_never_stops_a_server(new_store, tmp_path):
    store = new_store()
    (store.settings.data_dir / "served.json").write_bytes(b"\0" * 40)
    (tmp_path / "file").touch()
    with capture_logs() as lines:
        assert notice_at_start(store) is None
        assert notice_at_start(store, tmp_path / "file") is None
    events = {line["event"] for line in lines}
    assert events == {"served_file_unreadable", "served_file_not_written"}


def test_a_server_started_on_another_store_says_so(new_store, tmp_path, postgres):
    notice_at_start(new_store())
    with Server(tmp_path, postgres.create_database(), workers=2) as server:
        assert eventually(lambda: server.log("store_replaced"))[0]["kind"] == "other_store"
        assert "other_store" in str(answer(server.admin.get("/readyz")))
