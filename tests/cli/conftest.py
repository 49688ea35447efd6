import logging

import pytest
from click.testing import CliRunner

from assign.cli.main import main
from assign.services.installation import open_store
from assign.settings import Settings


@pytest.fixture
def cli(tmp_path):
    """Runs a command in this process, on the SQLite store named by `store`."""

    def run(*arguments, store="main", status=0, input=None):
        open_store(Settings(data_dir=tmp_path / store, database_url=None)).close()
        env = {"ASSIGN_DATA_DIR": str(tmp_path / store), "ASSIGN_DATABASE_URL": None}
        result = CliRunner().invoke(
            main, list(map(str, arguments)), env=env, input=input, catch_exceptions=False
        )
        assert result.exit_code == status, result.output
        return result

    handlers = logging.root.handlers[:]
    yield run
    logging.root.handlers[:] = handlers  # The command's own writes to a stream that is now closed.
