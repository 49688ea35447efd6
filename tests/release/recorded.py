"""What `record.py` kept of release 0.1.0. Use it through HTTP, commands and documented imports."""

import json
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

import httpx

from tests.support.postgres import postgres_bin
from tests.support.servers import Server, answer

# These follow the clock: clients fall silent and then leave the list, and claims expire.
_PASSING = {"clients", "claimed"}


class Recorded:
    def __init__(self, folder, postgres=None):
        self.folder, self.postgres = folder, postgres
        name = "postgresql" if postgres else "sqlite"
        with tarfile.open(Path(__file__).with_name("0.1.0") / f"{name}.tar.xz") as archive:
            archive.extractall(folder, filter="data")
        self.access = self.read("access.json")

    def read(self, name):
        return json.loads((self.folder / name).read_text())

    def empty_server(self, folder):
        return Server(folder, self.postgres and self.postgres.create_database())

    def killed_server(self, folder):
        """The store and the data folder as 0.1.0 left them, with exposures in the spool."""
        server = self.empty_server(folder)
        shutil.copytree(self.folder / "data", server.data_dir)
        if self.postgres:
            dump = (self.folder / "store.sql").read_text()
            dump = re.sub(r"(?m)^\\(un)?restrict .*", "", dump)  # Unknown to an older psql.
            psql = [postgres_bin() / "psql", "-q", "-v", "ON_ERROR_STOP=1", server.database_url]
            subprocess.run(psql, input=dump, text=True, check=True, stdout=subprocess.DEVNULL)
        return server

    def restored_server(self, folder):
        server = self.empty_server(folder)
        if self.postgres:
            restore = [postgres_bin() / "pg_restore", "--single-transaction", "--no-owner"]
            target = ["--dbname", server.database_url, self.folder / "backup.dump"]
            subprocess.run([*restore, *target], check=True)
        else:
            server.cli("store", "restore", self.folder / "backup.db")
        return server

    def client(self, server, name="admin"):
        headers = {"Authorization": f"Bearer {self.access['tokens'][name]}"}
        return httpx.Client(base_url=f"{server.url}/v1", headers=headers, timeout=30, verify=False)

    def check_decisions(self, api, ignoring=()):
        users = self.read("users.json")
        for key, decisions in self.read("decisions.json").items():
            given = answer(api.post("/assign/batch", json={"experiment": key, "users": users}))
            assert not list(losses(decisions, given["assignments"], key, ignoring))[:5]

    def check_answers(self, api, name):
        found = []
        for path, recorded in self.read(name).items():
            reply = api.get(path).raise_for_status()
            if path.endswith("jsonl"):
                rows = map(json.loads, reply.text.splitlines())
                found += losses(_in_order(recorded), _in_order(rows), path)
            elif path.startswith("history"):
                found += losses(_changes(recorded), _changes(reply.json(), recorded), path)
            else:
                found += losses(recorded, reply.json(), path, _PASSING)
        assert not found, "\n".join(found[:20])


def losses(old, new, place, ignoring=()):
    """Each place where `new` does not say what `old` said. It may have more fields."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old.keys() - set(ignoring):
            yield from losses(old[name], new.get(name, ...), f"{place}.{name}", ignoring)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from losses(*pair, f"{place}[{index}]", ignoring)
    elif isinstance(old, float) and isinstance(new, float):
        if abs(old - new) > 1e-9 * abs(old):  # The last digits vary with the maths library.
            yield f"{place}: {old} became {new}"
    elif old != new:
        yield f"{place}: {old!r:.200} became {new!r:.200}"


def _changes(history, recorded=None):
    """A restore adds to the history. An erasure's reason is kept only where admins read it."""
    newest = (recorded or history)["changes"][0]["id"]
    changes = [change for change in history["changes"] if change["id"] <= newest]
    for change in changes:
        if change["kind"] != "erasure" and change["reason"] == "Privacy request":
            del change["reason"]
    return changes


def _in_order(exposures):
    return sorted(exposures, key=lambda row: (row["phase"], row["user_id"], row["group"]))
