import os
import shutil
import sys
from contextlib import closing

import pytest
from hypothesis import HealthCheck, settings

from assign.files.executors import NoPandas
from assign.services.installation import open_store
from assign.settings import Settings
from tests.support.postgres import Postgres, postgres_bin
from tests.support.requirements import missing
from tests.support.servers import Server

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

BACKENDS = ["sqlite", "postgresql"]


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("CI") and reporter and reporter.stats.get("skipped"):
        reporter.write_line("\nTests were skipped, which CI does not allow.", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session", autouse=True)
def _own_environment(tmp_path_factory):
    """Keeps the SDK's spools out of the developer's home, and commands off their server."""
    os.environ.pop("ASSIGN_URL", None)
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(autouse=True)
def _own_process_restored():
    """Commands that run in this process may set its umask, and hide pandas from it."""
    umask = os.umask(0o022)
    yield
    os.umask(umask)
    sys.meta_path[:] = [finder for finder in sys.meta_path if not isinstance(finder, NoPandas)]


class _SharedPostgres(Postgres):
    def url(self, name):
        """No test freezes it, so a stall on a busy machine must not pass for an outage."""
        return f"{super().url(name)}?connect_timeout=30"


@pytest.fixture(scope="session")
def postgres():
    if not postgres_bin():
        missing("PostgreSQL")
    server = _SharedPostgres()
    yield server
    server.remove()


def new_database_url(request):
    """`None` is SQLite in the data folder."""
    if request.param == "postgresql":
        return request.getfixturevalue("postgres").create_database()
    return None


@pytest.fixture(params=BACKENDS)
def database_url(request):
    return new_database_url(request)


@pytest.fixture
def database(database_url, tmp_path):
    """A new, migrated store on each backend in turn."""
    with closing(open_store(Settings(data_dir=tmp_path, database_url=database_url))) as opened:
        yield opened


@pytest.fixture(scope="session")
def _started():
    """The shared servers that some test has asked for, by backend."""
    return {}


@pytest.fixture(autouse=True)
def _no_event_reaches_the_next_test(request, _started):
    yield
    for name in {"server", "sqlite_server"}.intersection(request.fixturenames):
        if (used := request.node.funcargs.get(name)) in _started.values():
            used.outlast_events()


@pytest.fixture(scope="module", autouse=True)
def _no_blind_draw_reaches_the_next_file(_started):
    yield
    for server in _started.values():
        server.close_blind_draws()


@pytest.fixture(scope="session")
def _servers(tmp_path_factory, _started):
    def on(backend, new_url):
        if backend not in _started:
            _started[backend] = Server(tmp_path_factory.mktemp(backend), new_url()).start()
        return _started[backend]

    yield on
    while _started:
        _started.popitem()[1].close()


@pytest.fixture(params=BACKENDS)
def server(request, _servers):
    """A one-worker server on each backend in turn. Tests share it, so use keys of your own."""
    return _servers(request.param, lambda: new_database_url(request))


@pytest.fixture(scope="session")
def sqlite_server(_servers):
    """The shared SQLite server alone, for tests in which the database plays no part."""
    return _servers("sqlite", lambda: None)


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    # The headless shell draws no window, and so takes less than half of the CPU time.
    programs = map(shutil.which, ("chromium-headless-shell", "chromium", "chromium-browser"))
    chromium = next(filter(None, programs), None)
    if not chromium:
        missing("Chromium")
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium)
        yield launched
        launched.close()
