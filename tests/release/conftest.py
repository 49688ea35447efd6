import io
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from tests.conftest import BACKENDS
from tests.release.recorded import Recorded
from tests.support.requirements import missing

RELEASE_COMMIT = "abef35b"


@pytest.fixture(scope="module", params=BACKENDS)
def recorded(request, tmp_path_factory):
    postgres = request.getfixturevalue("postgres") if request.param == "postgresql" else None
    return Recorded(tmp_path_factory.mktemp("recorded"), postgres)


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    """A folder with the commands `assign` and `python`, which run 0.1.0's source."""
    folder = tmp_path_factory.mktemp("released")
    command = ["git", "archive", RELEASE_COMMIT, "assign", "admin", "migrations"]
    archive = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True)
    if archive.returncode:
        missing(f"The commit {RELEASE_COMMIT} in git's history")
    source = folder / "source"
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(source, filter="data")
    (source / "migrations").rename(source / "assign_migrations")
    (source / "admin" / "assign_admin").rename(source / "assign_admin")
    # -S leaves out the hooks by which an editable install would supply today's modules.
    path = os.pathsep.join([str(source), *(p for p in sys.path if p.endswith("-packages"))])
    for name, arguments in (("python", ""), ("assign", "-m assign")):
        script = f'PYTHONPATH="{path}" exec "{sys.executable}" -S -P {arguments} "$@"'
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
    return folder
