"""Release 0.1.0, taken from git's history."""

import io
import os
import subprocess
import sys
import tarfile
from pathlib import Path

RELEASE_COMMIT = "abef35b"


def unpack_release(folder):
    """Puts the commands `assign` and `python` there, which run it. False if git lacks it."""
    command = ["git", "archive", RELEASE_COMMIT, "assign", "admin", "migrations"]
    archive = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True)
    if archive.returncode:
        return False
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
    return True
