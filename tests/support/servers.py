"""A real `assign serve` process, and the command line on the same store."""

import json
import os
import secrets
import signal
import subprocess
import sys
import time
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path

import httpx
import msgspec
import psutil
from sqlalchemy import select

from assign.audit.events.event import Event
from assign.services.access.tokens import NewToken, create_token
from assign.services.installation import open_store
from assign.settings import Settings
from assign.store.config.records import state
from assign.store.ingest.events import events
from assign.store.reviews.seals import sealed
from tests.support.faults import has_ended
from tests.support.ports import free_port
from tests.support.waiting import eventually

ASSIGN = str(Path(sys.executable).with_name("assign"))
HALVES = [{"key": "control", "weight": 50}, {"key": "treatment", "weight": 50}]


def unique(prefix="test"):
    """A key that no other test on a shared server has."""
    return f"{prefix}-{secrets.token_hex(4)}"


def answer(response, status=200):
    assert response.status_code == status, response.text
    return response.json()


def _serves(worker, address):
    return any(each.raddr == address for each in worker.net_connections("tcp4"))


class Server:
    def __init__(self, folder, database_url=None, workers=1, env=None, program=ASSIGN):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.data_dir = Path((env or {}).get("ASSIGN_DATA_DIR", self.folder / "data"))
        self.database_url = database_url
        self.workers = workers
        self.program = program
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("ASSIGN_")}
        store = {"ASSIGN_DATA_DIR": str(self.data_dir), "ASSIGN_DATABASE_URL": database_url or ""}
        self.env = inherited | store | (env or {})
        self.process = None
        self._clients = []

    def __enter__(self):
        return self.start()

    def __exit__(self, *error):
        self.close()

    def start(self):
        return self.launch().wait_until_ready()

    def launch(self):
        command = [self.program, "serve", "--port", str(self.port), "--workers", str(self.workers)]
        with open(self.folder / "out", "a") as out, open(self.folder / "log", "a") as log:
            self._starts_when_ready = self._worker_starts() + self.workers
            self.process = subprocess.Popen(
                command,
                env=self.env,
                cwd=self.folder,
                stdout=out,
                stderr=log,
                start_new_session=True,
            )
        return self

    def wait_until_ready(self):
        try:
            eventually(self._is_ready, 60)
        except BaseException:
            self.kill()
            raise
        return self

    def stop(self):
        self.process.terminate()
        self.process.wait(30)

    def kill(self):
        """`kill -9` of the server and all its workers."""
        workers = self.worker_processes() if self.process.poll() is None else []
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        eventually(lambda: all(map(has_ended, workers)) and self._is_gone())

    def close(self):
        for client in self._clients:
            client.close()
        if self.process:
            self.kill()

    def worker_processes(self):
        children = psutil.Process(self.process.pid).children()
        return [child for child in children if not has_ended(child)]

    def readiness(self):
        return httpx.get(f"{self.url}/readyz", timeout=30, verify=False)

    def every_worker_says(self, check):
        """Whether `check` holds for the readiness of each. False if one was not reached."""
        if self.workers == 1:
            return check(self.readiness().json())
        met, workers = set(), self.worker_processes()
        for _ in range(8 * self.workers):  # The kernel picks a worker for each new connection.
            with httpx.Client(timeout=30, verify=False) as client:
                reply = client.get(f"{self.url}/readyz")
                if not check(reply.json()):
                    return False
                address = reply.extensions["network_stream"].get_extra_info("client_addr")
                met.update(each for each in workers if each not in met and _serves(each, address))
            if len(met) == self.workers:
                return True
        return False

    def is_well(self):
        assert self.process.poll() is None, self.log()[-10:]
        return self.every_worker_says(lambda said: said.get("status") == "ok")

    def metrics(self):
        """Each sample's value, by its name and labels as they are written."""
        reply = self.admin.get("/metrics")
        assert reply.status_code == 200, reply.text
        lines = (line.rpartition(" ") for line in reply.text.splitlines() if line[0] != "#")
        return {series: float(value) for series, _, value in lines}

    def database(self):
        """The server's store, for use in a `with` block."""
        return closing(open_store(Settings(data_dir=self.data_dir, database_url=self.database_url)))

    def token(self, role, name=None):
        with self.database() as database:
            return create_token(database, "test", NewToken(name=name or role, role=role)).token

    def client(self, role, name=None):
        """An HTTP client whose new token the server already knows. It is in `.token`."""
        token = self.token(role, name)
        headers = {"Authorization": f"Bearer {token}"}
        # Past its limit, the pool closes connections that it has just given to other threads.
        client = httpx.Client(
            base_url=self.url, headers=headers, timeout=30, verify=False, limits=httpx.Limits()
        )
        client.token = token
        self._clients.append(client)
        self.settle()
        return client

    @cached_property
    def admin(self):
        return self.client("admin")

    @cached_property
    def service(self):
        return self.client("service")

    def settle(self):
        """Waits until the workers serve the store's latest config."""
        with self.database() as database, database.read() as connection:
            version = state(connection).config_version
        eventually(
            lambda: self.every_worker_says(lambda said: said.get("config_version", -1) >= version)
        )

    def create(self, **settings):
        """A running 50/50 experiment with a key of its own, unless `settings` say otherwise."""
        body = {"key": unique(), "status": "running", "groups": HALVES} | settings
        experiment = answer(self.admin.post("/v1/experiments", json=body), 201)
        if self.workers > 1:
            self.settle()
        return experiment

    def change(self, key, **changes):
        path = f"/v1/experiments/{key}"
        revision = answer(self.admin.get(path))["revision"]
        experiment = answer(self.admin.patch(path, json={"revision": revision} | changes))
        if self.workers > 1:
            self.settle()
        return experiment

    def groups(self, key, user_ids):
        """Each user's group over HTTP, with no exposure."""
        found = []
        for start in range(0, len(user_ids), 10_000):
            users = [{"user_id": user_id} for user_id in user_ids[start : start + 10_000]]
            reply = self.service.post("/v1/assign/batch", json={"experiment": key, "users": users})
            found += [assignment["group"] for assignment in answer(reply)["assignments"]]
        return found

    def outlast_events(self):
        """Waits until no new exposure can take an event that names no experiment.

        Times are compared in whole seconds, so it takes those from earlier in its own second.
        """
        second = int(time.time())
        recent = select(events.c.body).where(events.c.held_from > second)
        with self.database() as database, database.read() as connection:
            bodies = connection.scalars(recent).all()
        if any(body and not msgspec.json.decode(body, type=Event).experiment for body in bodies):
            eventually(lambda: time.time() >= second + 1)

    def close_blind_draws(self):
        """An open one shuts reviewers out of every route that could tell its groups."""
        with self.database() as database, database.read() as connection:
            draw_ids = sealed(connection)
        for draw_id in draw_ids:
            answer(self.admin.post(f"/v1/draws/{draw_id}/close"))

    def cli(self, *arguments, check=True, input=None):
        command = [self.program, *map(str, arguments)]
        done = subprocess.run(command, env=self.env, input=input, text=True, capture_output=True)
        assert not check or done.returncode == 0, done.stderr
        return done

    def output(self):
        return (self.folder / "out").read_text()

    def setup_link(self):
        """Where the first admin joins, or None once one has."""
        file = self.data_dir / "first-admin-link"
        return file.read_text().strip() if file.exists() else None

    def log(self, event=None):
        *whole, _being_written = (self.folder / "log").read_text().split("\n")
        return [line for line in map(json.loads, whole) if event in (None, line["event"])]

    def _is_ready(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        if self.workers > 1 and self._worker_starts() < self._starts_when_ready:
            return False
        with suppress(httpx.TransportError):
            return self.readiness().status_code == 200

    def _worker_starts(self):
        return (self.folder / "log").read_text().count("Started worker-")

    def _is_gone(self):
        try:
            self.readiness()
        except httpx.TransportError as error:
            return isinstance(error, httpx.ConnectError)
