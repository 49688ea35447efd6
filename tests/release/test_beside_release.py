"""0.1.0's own code, running beside today's."""

import itertools
import json
import subprocess
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime
from pathlib import Path

import httpx
import pytest

from tests.release.recorded import Recorded
from tests.support.servers import HALVES, Server, answer
from tests.support.waiting import eventually

KEY = "rolling"
SHOP = """
import json, sys
import assign.sdk

url, token, key, *keys = sys.argv[1:]
users = json.load(sys.stdin)
with assign.sdk.Client(url, token, name="old-shop", start_timeout=30) as client:
    groups = {name: [client.assign(name, **u, expose=False).group for u in users] for name in keys}
    exposed = [client.assign(key, u["user_id"]).group for u in users]
    for user in users:
        client.track(user["user_id"], "purchase", 5, experiment=key)
    assert client.flush(60) and client.dropped == (0, 0)
print(json.dumps({"file": assign.sdk.__file__, "groups": groups, "exposed": exposed}))
"""


def create(api, key):
    answer(api.post("/experiments", json={"key": key, "status": "running", "groups": HALVES}), 201)


def received(api, key):
    groups = answer(api.get(f"/experiments/{key}/samples/uniform"))["groups"]
    return sum(group["received"] for group in groups.values())


def test_the_released_sdk_works_with_this_server(released, tmp_path):
    recorded = Recorded(tmp_path / "recorded")
    decisions, users = recorded.read("decisions.json"), recorded.read("users.json")
    with recorded.killed_server(tmp_path) as server, recorded.client(server) as api:
        create(api, "new")
        arguments = [server.url, recorded.access["tokens"]["service"], "new", *decisions]
        command = [released / "python", "-c", SHOP, *arguments]
        shop = json.loads(subprocess.check_output(command, input=json.dumps(users), text=True))
        assert Path(shop["file"]).is_relative_to(released)
        assert shop["groups"] == {key: [d["group"] for d in decisions[key]] for key in decisions}
        health = answer(api.get("/experiments/new/health"))
        assert (health["users"], health["mismatches"]) == (Counter(shop["exposed"]), 0)
        eventually(lambda: "old-shop" in api.get("/experiments/new/health").text)
        assert received(api, "new") == len(users)


class Rollout:
    """Two replicas of 0.1.0 under traffic, whose next start is on today's code."""

    def __init__(self, stack, recorded, released, folder):
        self.recorded = recorded
        first = recorded.killed_server(folder / "first")
        self.servers = [first, Server(folder / "second", first.database_url)]
        for server in self.servers:
            current, server.program = server.program, str(released / "assign")
            stack.enter_context(closing(server.launch()))
            server.program = current
        self.apis = [
            stack.enter_context(recorded.client(server.wait_until_ready()))
            for server in self.servers
        ]
        create(self.apis[0], KEY)
        eventually(lambda: KEY in self.apis[1].get("/config").text)
        self.exposed, self.events, self.answers = set(), 0, Counter()
        self._stopping = threading.Event()
        self._traffic = stack.enter_context(ThreadPoolExecutor(1)).submit(self._keep_sending)
        stack.callback(self._stopping.set)
        self.wait_for("/events", 200)

    def wait_for(self, path, status):
        """Until each replica has given that answer five more times."""
        goals = {(n, path, status): self.answers[n, path, status] + 5 for n in (0, 1)}

        def is_reached():
            assert not self._traffic.done(), self._traffic.result()
            return all(self.answers[kind] >= goal for kind, goal in goals.items())

        eventually(is_reached, 60)

    def ask(self, replica, user_id):
        decision = self._send(replica, "/assign", {"experiment": KEY, "user_id": user_id})
        self.exposed.add((user_id, decision["group"]))

    def check_all_acknowledged_is_stored_once(self):
        self._stopping.set()
        self._traffic.result()
        api = self.apis[0]

        def stored():
            export = api.get(f"/experiments/{KEY}/exposures?format=jsonl&allow_behind=true")
            lines = export.raise_for_status().text.splitlines()
            return sorted((row["user_id"], row["group"]) for row in map(json.loads, lines))

        eventually(lambda: stored() == sorted(self.exposed))
        users = answer(api.get(f"/experiments/{KEY}/health"))["users"]
        assert users == Counter(group for _, group in self.exposed)
        assert received(api, KEY) == self.events

    def _keep_sending(self):
        for number in itertools.count():
            if self._stopping.wait(0.02):
                return
            self.ask(number, f"asked-{number}")
            told = {"experiment": KEY, "user_id": f"told-{number}", "group": "control"}
            told["time"] = datetime.now(UTC).isoformat()
            assert self._send(number, "/exposures", {"exposures": [told]})["accepted"] == 1
            self.exposed.add((told["user_id"], "control"))
            event = told | {"id": f"event-{number}"}
            assert self._send(number, "/events", {"events": [event]})["accepted"] == 1
            self.events += 1

    def _send(self, first, path, body):
        """Tries the replicas in turn until one acknowledges. Only a 503 may refuse."""
        turns = itertools.count(first)

        def attempt():
            replica = next(turns) % 2
            with suppress(httpx.TransportError):
                reply = self.apis[replica].post(path, json=body)
                self.answers[replica, path, reply.status_code] += 1
                return reply.status_code != 503 and answer(reply)

        return eventually(attempt, 60)


@pytest.fixture
def rollout(released, postgres, tmp_path):
    with ExitStack() as stack:
        yield Rollout(stack, Recorded(tmp_path / "recorded", postgres), released, tmp_path)


def test_replicas_upgraded_in_turn_lose_nothing(rollout):
    for server in rollout.servers:
        server.stop()
        server.start()
        rollout.wait_for("/assign", 200)
        for api in rollout.apis:
            rollout.recorded.check_decisions(api, ignoring={"config_version"})
    rollout.check_all_acknowledged_is_stored_once()


def test_replicas_that_a_migration_shuts_out_lose_nothing(rollout):
    rollout.servers[0].cli("token", "list")  # Any of today's commands migrates the store.
    # The sender stays on whichever report is refused first: an exposure or an event.
    eventually(lambda: {n for n, _, status in list(rollout.answers) if status == 503} == {0, 1})
    for replica, server in enumerate(rollout.servers):
        rollout.ask(replica, f"only-in-spool-{replica}")
        assert server.readiness().status_code == 200
    for server in rollout.servers:
        server.kill()
    for server in rollout.servers:
        server.launch()
    rollout.wait_for("/events", 200)
    rollout.check_all_acknowledged_is_stored_once()
