"""A throwaway PostgreSQL server on loopback."""

import itertools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import psutil
import psycopg

from tests.support.faults import freeze, thaw
from tests.support.ports import free_port


def postgres_bin():
    """Debian keeps the server's programs off PATH."""
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
    return next((Path(path).resolve().parent for path in found if path), None)


class Postgres:
    def __init__(self, durable=False):
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="assign-postgres-"))
        self.data = self.folder / "data"
        self._durable = durable
        self._numbers = itertools.count()
        # PostgreSQL refuses to run as root.
        self._user = "nobody" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(self.folder, self._user)
        self._run("initdb", "-U", "assign", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.remove()

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self.folder}" + ("" if self._durable else " -F")
        self._run("pg_ctl", "start", "-w", "-o", options, "-l", self.folder / "log")

    def stop(self):
        self._run("pg_ctl", "stop", "-m", "fast")

    def freeze(self):
        """The kernel still accepts connections and data, and nothing ever answers."""
        freeze([self.process()])  # First, so that it starts no more.
        freeze(self.process().children())

    def thaw(self):
        thaw([*self.process().children(), self.process()])

    def log(self):
        return (self.folder / "log").read_text()

    def remove(self):
        if (self.data / "postmaster.pid").exists():
            self.thaw()
            self._run("pg_ctl", "stop", "-m", "immediate")
        shutil.rmtree(self.folder)

    def url(self, name):
        return f"postgresql://assign@127.0.0.1:{self.port}/{name}"

    def create_database(self, options=""):
        """The URL of a new, empty database."""
        name = f"test_{next(self._numbers)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} {options}")
        return self.url(name)

    def process(self):
        return psutil.Process(int((self.data / "postmaster.pid").read_text().split()[0]))

    def _run(self, program, *arguments):
        command = [postgres_bin() / program, "-D", self.data, *arguments]
        subprocess.run(command, user=self._user, cwd=self.folder, check=True, capture_output=True)
