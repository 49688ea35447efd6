import os
import subprocess
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from tests.support.postgres import postgres_bin
from tests.support.servers import ASSIGN
from tests.support.stores import Store


@pytest.fixture
def new_store(tmp_path):
    """On SQLite, unless a URL is given. A `Server` on `tmp_path` shares the default folder."""
    with ExitStack() as stack:
        yield lambda url=None, folder="data": stack.enter_context(
            closing(Store(tmp_path / folder, url))
        )


@pytest.fixture
def store(new_store, database_url):
    return new_store(database_url)


@pytest.fixture
def shell(tmp_path):
    """Runs commands as typed, on the store in the default folder."""

    def run(commands, *, status=0, **variables):
        path = os.pathsep.join([str(Path(ASSIGN).parent), str(postgres_bin()), os.environ["PATH"]])
        env = {"PATH": path, "ASSIGN_DATA_DIR": str(tmp_path / "data")} | variables
        done = subprocess.run(
            ["sh", "-ec", commands], env=env, cwd=tmp_path, text=True, capture_output=True
        )
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return done

    return run
