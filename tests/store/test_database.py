import importlib
import pkgutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from assign_migrations import versions

from assign import store
from assign.errors import Conflict, Invalid, Unavailable
from assign.services.config import experiments
from assign.services.config.history import HistoryQuery, read_history
from assign.services.config.settings.experiment_settings import ExperimentChange, NewExperiment
from assign.services.config.snapshots import load_config
from assign.services.config.transaction import config_transaction
from assign.store.database import Database
from assign.store.migrate import REVISIONS, migrate
from assign.store.schema import metadata
from tests.support.ports import free_port
from tests.support.servers import ASSIGN, HALVES, Server


def test_the_migrations_build_the_declared_tables(database):
    for module in pkgutil.walk_packages(store.__path__, "assign.store."):
        importlib.import_module(module.name)
    with database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_the_migrations_files_are_named_after_their_revisions_in_order():
    newest_first = ScriptDirectory(Path(versions.__file__).parents[1]).walk_revisions()
    assert [script.revision for script in newest_first] == REVISIONS[::-1]


def test_several_processes_can_migrate_at_once(database_url, tmp_path):
    server = Server(tmp_path, database_url)
    command = [ASSIGN, "token", "create", "same-name", "--role", "service"]
    processes = [subprocess.Popen(command, env=server.env) for _ in range(3)]
    assert [process.wait() for process in processes] == [0, 0, 0]
    with server.database() as database:
        assert len(read_history(database, HistoryQuery()).changes) == 3


def test_a_store_from_a_newer_release_is_left_alone(database):
    with database.write() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(Conflict, match="newer release"):
        migrate(database)


def test_a_failed_change_leaves_nothing(database):
    def fail_midway():
        with config_transaction(database, "test") as transaction:
            transaction.record("created", "layer", "page", None, {})
            raise Conflict("midway")

    with pytest.raises(Conflict):
        fail_midway()
    assert read_history(database, HistoryQuery()).changes == []
    assert load_config(database)["config_version"] == 0


def test_of_many_saves_from_one_revision_exactly_one_wins(database):
    experiments.create_experiment(database, "test", NewExperiment(key="a", groups=HALVES))
    url = database.engine.url.render_as_string(hide_password=False)

    def save(traffic):
        separate = Database(url)  # as another process would have
        try:
            change = ExperimentChange(revision=1, traffic=traffic)
            return experiments.change_experiment(separate, "test", "a", change).traffic
        except Conflict:
            return None
        finally:
            separate.close()

    with ThreadPoolExecutor(8) as pool:
        saved = [traffic for traffic in pool.map(save, range(1, 9)) if traffic]
    assert saved == [experiments.get_experiment(database, "a").traffic]


@pytest.mark.parametrize("url", ["mysql://user:secret@localhost/db", "secret", "sqlite://"])
def test_an_unusable_url_is_refused_without_echoing_it(url):
    with pytest.raises(Invalid, match="ASSIGN_DATABASE_URL") as refusal:
        Database(url)
    assert "secret" not in str(refusal.value)


def test_an_unreachable_database_is_reported_without_its_password():
    database = Database(f"postgres://user:secret@127.0.0.1:{free_port()}/db")
    with pytest.raises(Unavailable, match="database is unavailable") as refusal:
        migrate(database)
    assert "secret" not in str(refusal.value) + database.description
