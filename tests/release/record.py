"""Has release 0.1.0 write the fixtures beside this file. It made them once; do not make them again.

    python -m tests.release.record PATH_OF_THE_RELEASED_ASSIGN_COMMAND

All the data is generated, and the tokens and the password in it open nothing else.
"""

import json
import random
import re
import shutil
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
import psycopg

from tests.support.admin import PASSWORD, Visitor
from tests.support.postgres import Postgres, postgres_bin
from tests.support.servers import HALVES, Server, answer
from tests.support.waiting import eventually

FIXTURES = Path(__file__).with_name("0.1.0")
IDS = [*(f"user-{n}" for n in range(290)), *map(str, range(6)), "007", "Жук", "用户🙂", " a "]
ERASED = "user-erased"
ADMIN = "owner@example.com"
SAMPLERS = [
    {"key": kind, "kind": kind, "size": 6} for kind in ("uniform", "weighted", "recent", "users")
]
SAVED_SAMPLES = {
    "position": [],
    "position-weighted": ["--weight", "value"],
    "uniform": ["--id", "id"],
    "weighted": ["--id", "id", "--weight", "value", "--group-by", "country"],
    "recent": ["--id", "id", "--time", "time", "--half-life", "6h"],
    "users": ["--user", "user_id", "--id", "id"],
}


def only(attribute, op, value):
    return {"targeting": [{"attribute": attribute, "op": op, "value": value}]}


EXPERIMENTS = {
    "checkout": {
        "groups": [HALVES[0], HALVES[1] | {"payload": {"steps": 1, "label": "Купить 🙂"}}],
        "samplers": SAMPLERS,
        "hypothesis": "Generated data",
        "overrides": [
            {"user_id": "user-1", "group": "treatment"},
            {"user_id": "user-2", "group": "control", "expires_at": "2200-01-01T00:00:00Z"},
            {"user_id": ERASED, "group": "control"},
        ],
    },
    "phases": {"traffic": 40},
    "banner": {"layer": "page", "traffic": 30, "holdout": "global"},
    "footer": {"layer": "page", "traffic": 20},
    "shipped": {"holdout": "global", "traffic": 50} | only("country", "in", ["US"]),
    "by-user-id": only("user_id", "in", ["user-3", "user-4", "007"]),
    "not-user-id": only("user_id", "not_in", ["user-3", ERASED]),
    "no-user-id": {"targeting": [{"attribute": "user_id", "op": "not_exists"}]},
    "dotted": only("user.plan", "in", ["pro"]),
    "contains": only("tags", "contains", "beta"),
    "nested": {
        "targeting": [
            {"attribute": "country", "op": "not_in", "value": ["FR"]},
            {
                "any": only("app", "version_gte", "2.1")["targeting"]
                + only("age", "gte", 40)["targeting"]
            },
        ]
    },
    "draft": {"status": "draft"},
    "paused": {},
    "stopped": {},
    "archived": {},
    "ended": {"end_at": "2020-01-01T00:00:00Z"},
    "scheduled": {"start_at": "2200-01-01T00:00:00Z"},
}
CHANGES = [
    ("phases", {"traffic": 80}),
    ("phases", {"groups": [*HALVES, {"key": "third", "weight": 50}], "confirm_moves": True}),
    ("banner", {"traffic": 45}),
    ("shipped", {"status": "stopped", "winner": "treatment", "conclusion": "It won"}),
    *((status, {"status": status}) for status in ("paused", "stopped", "archived")),
    ("gb-ramped", {"traffic": 90}),
]


def growthbook_feature(**rule):
    return {"defaultValue": "old", "rules": [{"variations": ["old", "new"], **rule}]}


def unleash_feature(name, stickiness, constraints):
    parameters = {"rollout": "70", "stickiness": stickiness, "groupId": name}
    variants = [{"name": key, "weight": 500, "stickiness": stickiness} for key in ("a", "b")]
    strategy = {"name": "flexibleRollout", "parameters": parameters, "constraints": constraints}
    return {"name": name, "enabled": True, "strategies": [strategy | {"variants": variants}]}


IMPORTS = {
    "growthbook": {
        "features": {
            "gb-ramped": growthbook_feature(hashVersion=2, coverage=0.5),
            "gb-namespace": growthbook_feature(namespace=["pricing", 0.2, 0.9]),
            "gb-orders": growthbook_feature(hashVersion=2, condition={"orders": {"$lt": 1}}),
            "gb-premium": growthbook_feature(hashVersion=2, condition={"premium": True}),
        }
    },
    "unleash": {
        "version": 2,
        "features": [
            unleash_feature(
                "un-country",
                "userId",
                [{"contextName": "country", "operator": "IN", "values": ["US", "DE"]}],
            ),
            unleash_feature(
                "un-dated",
                "default",
                [
                    {
                        "contextName": "currentTime",
                        "operator": "DATE_AFTER",
                        "value": "2020-01-01T00:00:00Z",
                    }
                ],
            ),
        ],
    },
}


def generated_users():
    choose = random.Random(1).choice
    users = []
    for user_id in IDS:
        options = {
            "country": ["US", "DE", "FR"],
            "app": ["2.0.9", "2.1", "v3.0.0"],
            "age": [17, 45, "52"],
            "tags": ["beta", "in-beta-x", ["beta", "x"], ["x"]],
            "user": [{"plan": "pro"}, {"plan": "free"}],
            "user.plan": [None, "pro", "free"],
            "user_id": [None, None, user_id, "user-3"],
            "orders": [0, 3],
            "premium": [True, 1, False],
        }
        chosen = {name: choose([None, *values]) for name, values in options.items()}
        attributes = {name: value for name, value in chosen.items() if value is not None}
        users.append({"user_id": user_id, "attributes": attributes})
    return users


class Recording:
    def __init__(self, server, folder):
        self.server, self.folder = server, folder
        self.users = generated_users()
        self.tokens = {
            name: server.cli("token", "create", name, "--role", role).stdout.strip()
            for name, role in [
                *((role, role) for role in ("admin", "editor", "reviewer", "service")),
                ("revoked", "service"),
            ]
        }
        server.cli("token", "revoke", "revoked", "--reason", "Replaced")
        server.start()
        headers = {"Authorization": f"Bearer {self.tokens['admin']}"}
        self.api = server.admin = httpx.Client(base_url=server.url, headers=headers, timeout=30)
        self.draws = {}

    def post(self, path, body=None):
        reply = self.api.post(f"/v1/{path}", json=body).raise_for_status()
        return reply.json() if reply.content else None

    def save(self, name, value):
        (self.folder / name).write_text(json.dumps(value, ensure_ascii=False))

    def configure(self):
        for system, payload in IMPORTS.items():
            self.save(f"{system}.json", payload)
            self.server.cli("import", system, self.folder / f"{system}.json")
        self.post("layers", {"key": "page", "description": "The home page"})
        self.post("holdouts", {"key": "global", "traffic": 20})
        for key, settings in EXPERIMENTS.items():
            self.server.create(key=key, **settings)
        self.expose("phases", IDS[:40])
        for key, changes in CHANGES:
            self.server.change(key, reason="As planned", **changes)
        self.expose("phases", IDS[20:60])
        revision = answer(self.api.get("/v1/experiments/phases"))["revision"]
        self.post("experiments/phases/restart", {"revision": revision})
        self.expose("phases", IDS[50:90])

    def decide(self, key, users, expose=False):
        body = {"experiment": key, "users": users, "expose": expose}
        return self.post("assign/batch", body)["assignments"]

    def expose(self, key, user_ids):
        return self.decide(key, [{"user_id": user_id} for user_id in user_ids], expose=True)

    def add_traffic(self):
        now = datetime.now(UTC)
        decided = self.decide("checkout", self.users)
        group = {user_id: d["group"] for user_id, d in zip(IDS, decided, strict=True)}

        def report(user_ids, time, **wrong):
            about = {"experiment": "checkout", "time": time.isoformat()}
            rows = [about | {"user_id": u, "group": group[u]} | wrong for u in user_ids]
            assert not self.post("exposures", {"exposures": rows})["rejected"]

        report(IDS[100:110], now - timedelta(days=800))
        days = {"ASSIGN_KEEP_EXPOSURES_DAYS": "365", "ASSIGN_KEEP_SAMPLES_DAYS": "365"}
        subprocess.run(
            [self.server.program, "store", "prune"], env=self.server.env | days, check=True
        )
        report(IDS[110:130], now - timedelta(days=2))
        report(IDS[125:135], now, group="control")
        self.expose("checkout", IDS[:60] + IDS[-10:])
        self.expose("banner", [*IDS[:60], ERASED])

        log = []
        for n in range(240):
            user = self.users[-(n % 60) - 1]
            event = user | {"id": f"event-{n}", "name": "purchase", "value": n % 17 * 1.5 + 1}
            event |= {"time": datetime.now(UTC).isoformat(), "payload": {"n": n, "text": "é\t\\N"}}
            if n % 3:
                event["experiment"] = "checkout"
            if n % 3 == 2:
                event["group"] = group[user["user_id"]]
                event["time"] = (now - timedelta(days=n % 4)).isoformat()
            log.append(event)
        mine = {"experiment": "checkout", "group": "control", "user_id": ERASED, "value": 1e6}
        log.append(log[0] | mine | {"id": "of-the-erased-user"})
        log.append(log[0] | {"id": "unfiled", "experiment": "draft"})
        log.append(log[0] | {"id": "refused", "experiment": "checkout", "group": "no-such-group"})
        assert len(self.post("events", {"events": log})["rejected"]) == 1
        (self.folder / "log.jsonl").write_text("".join(json.dumps(e) + "\n" for e in log))
        about = dict.fromkeys(("id", "name", "host"), "shop") | {"version": "0.1.0", "sequence": 1}
        self.post("clients", about | {"dropped_events": {"checkout": 2}})

    def add_reviews(self):
        for key, sampler in [*(("checkout", s["key"]) for s in SAMPLERS), ("banner", "uniform")]:
            draw = self.post(f"experiments/{key}/draws", {"sampler": sampler})
            self.draws[f"{key}-{sampler}"] = draw["id"]
        self.save("manifest-before-erasure.json", self.manifest("checkout-weighted"))
        self.post("erasures", {"user_id": ERASED, "reason": "Privacy request"})
        for name, count in (("checkout-uniform", 12), ("checkout-users", 3)):
            path = f"draws/{self.draws[name]}"
            for n in range(count):
                if item := self.post(f"{path}/claim")["item"]:
                    verdict = {"verdict": ["OK", "Problem", "OK", None][n % 4], "note": f"Note {n}"}
                    answer(self.api.put(f"/v1/{path}/items/{item['id']}/verdict", json=verdict))
        self.post(f"draws/{self.draws['checkout-users']}/claim")
        self.post(f"draws/{self.draws['checkout-uniform']}/close")
        for name in self.draws:
            self.save(f"manifest-{name}.json", self.manifest(name))

    def manifest(self, name):
        return answer(self.api.get(f"/v1/draws/{self.draws[name]}"))

    def add_people(self):
        link = re.search(r"\S+/admin/join\S+", self.server.output())[0]
        joined = Visitor(self.server).submit(link, email=ADMIN, name="Owner", password=PASSWORD)
        assert joined.status_code == 303
        self.server.cli("account", "invite", "editor@example.com", "--role", "editor")
        Visitor(self.server).sign_in(ADMIN, "not the password")

    def save_files(self):
        self.server.cli("export", "--output", self.folder / "export.json")
        self.save("config.json", answer(self.api.get("/v1/config")))
        program = (
            "import sys; from assign.sdk import Client; "
            "Client(*sys.argv[1:], name='shop', snapshot_path='snapshot.json', start_timeout=30)"
            ".close()"
        )
        python = Path(self.server.program).with_name("python")
        anonymous = "import socket; socket.gethostname = lambda: 'shop'; "
        self.run(python, "-c", anonymous + program, self.server.url, self.tokens["service"])
        for part in "ab":
            rows = [
                f"{part}{n},u{n % 9},{n % 7 + 1},2025-03-01T{n % 24:02}:00:00Z,C{n % 2}\n"
                for n in range(50)
            ]
            (self.folder / f"{part}.csv").write_text(
                "".join(["id,user_id,value,time,country\n", *rows])
            )
        for name, options in SAVED_SAMPLES.items():
            for part in "ab":
                seed = part if name.startswith("position") else "shared"
                saving = ["--seed", seed, "--save-state", f"{name}-{part}.state"]
                self.run(self.server.program, "sample", f"{part}.csv", "-k", "4", *options, *saving)
            merged = self.run(self.server.program, "merge", f"{name}-a.state", f"{name}-b.state")
            (self.folder / f"{name}-merged.csv").write_bytes(merged)

    def run(self, *command):
        return subprocess.run(command, cwd=self.folder, check=True, stdout=subprocess.PIPE).stdout

    def answers(self):
        """What the server says about all that it stores, by path."""
        paths = ["experiments", "layers", "holdouts", "tokens", "erasures", "history?limit=200"]
        for key in ("checkout", "phases", "banner", "gb-ramped"):
            paths += [
                f"experiments/{key}/{p}" for p in ("health", "exposures?format=jsonl", "draws")
            ]
        paths += [f"experiments/phases/health?phase={phase}" for phase in (1, 2)]
        for sampler in SAMPLERS:
            paths += [
                f"experiments/checkout/samples/{sampler['key']}{p}" for p in ("", "/estimates")
            ]
        for draw in self.draws.values():
            paths += [
                f"draws/{draw}{p}" for p in ("", "/events", "/review", "/verdicts", "/report")
            ]
        found = {}
        for path in paths:
            reply = self.api.get(f"/v1/{path}").raise_for_status()
            is_lines = path.endswith("jsonl")
            found[path] = (
                list(map(json.loads, reply.text.splitlines())) if is_lines else reply.json()
            )
        return found

    def decisions(self):
        keys = [e["key"] for e in answer(self.api.get("/v1/experiments"))["experiments"]]
        return {key: self.decide(key, self.users) for key in keys}


@contextmanager
def writes_held(server):
    if server.database_url:
        with psycopg.connect(server.database_url) as connection:
            connection.execute("LOCK TABLE exposures")
            yield
    else:
        with closing(sqlite3.connect(server.data_dir / "assign.db")) as connection:
            connection.execute("BEGIN IMMEDIATE")
            yield


def dump(url, *options):
    command = [postgres_bin() / "pg_dump", "--no-owner", "--no-privileges", *options, url]
    subprocess.run(command, check=True)


def record(program, name, url, scratch):
    folder = scratch / name
    folder.mkdir()
    server = Server(scratch / f"{name}-server", url, program=program, env={"LOGNAME": "owner"})
    with closing(server):
        recording = Recording(server, folder)
        recording.configure()
        recording.add_people()
        recording.add_traffic()
        recording.add_reviews()
        recording.save_files()
        recording.save("users.json", recording.users)
        recording.save("decisions.json", recording.decisions())
        people = {"email": ADMIN, "password": PASSWORD}
        recording.save("access.json", {"tokens": recording.tokens} | people)
        # A restart has the worker store the client's report.
        server.stop()
        server.start()
        recording.save("answers-of-backup.json", recording.answers())
        if url:
            dump(url, "--format", "custom", "--file", folder / "backup.dump")
        else:
            server.cli("store", "backup", folder / "backup.db")

        with writes_held(server):
            recording.expose("checkout", IDS[200:240])
            recording.expose("gb-ramped", IDS[-20:])
            server.kill()
        shutil.copytree(server.data_dir, folder / "data")
        assert any(path.stat().st_size for path in (folder / "data/spool").glob("*/*"))
        if url:
            dump(url, "--file", folder / "store.sql")
        server.start()
        eventually(lambda: recording.answers()["experiments/gb-ramped/exposures?format=jsonl"])
        recording.save("answers.json", recording.answers())

    def unowned(member):
        return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    with tarfile.open(FIXTURES / f"{name}.tar.xz", "w:xz") as archive:
        archive.add(folder, ".", filter=unowned)


if __name__ == "__main__":
    FIXTURES.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as temporary, Postgres() as postgres:
        record(sys.argv[1], "sqlite", None, Path(temporary))
        record(sys.argv[1], "postgresql", postgres.create_database(), Path(temporary))
