"""A single server on SQLite, which has no replica to fall back on."""

import errno
import itertools
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import psutil
import pytest

from tests.support.events import health, live, received, sample, send
from tests.support.faults import half_sent
from tests.support.requirements import missing
from tests.support.servers import Server, answer
from tests.support.waiting import eventually

MEMORY_ALLOWANCE = 500 << 20


@pytest.fixture
def small_disk(tmp_path):
    folder = tmp_path / "data"
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=4m,mode=700", "tmpfs", folder]
    if subprocess.run(mount, capture_output=True).returncode:
        missing("a tmpfs, which only root may mount,")
    yield folder
    subprocess.run(["umount", folder], check=True)


def test_a_full_disk_refuses_writes_and_loses_nothing(small_disk, tmp_path):
    with Server(tmp_path) as server:
        key, service = server.create()["key"], server.service
        users = [f"user-{n}" for n in range(200)]
        expected, refused = server.groups(key, users), live(500, "during", experiment=key)
        send(service, live(100, "before", experiment=key))
        with (
            server.database() as database,
            database.write(),  # The journal of a write under way would leave room behind it.
            pytest.raises(OSError, check=lambda error: error.errno == errno.ENOSPC),
        ):
            (small_disk / "filler").write_bytes(bytes(5 << 20))
        questions = ({"experiment": key, "user_id": user} for user in users)
        assert [answer(service.post("/v1/assign", json=q))["group"] for q in questions] == expected
        refusal = service.post("/v1/events", json={"events": refused})
        assert "disk is full" in answer(refusal, 503)["error"]["message"]
        assert "disk" in answer(server.readiness())["problems"]
        eventually(lambda: server.metrics()["assign_spool_memory_bytes"])
        assert received(sample(server, key)) == 100

        (small_disk / "filler").unlink()
        eventually(server.is_well)
        server.kill()  # What was held in memory must be on disk by now.
        server.start()
        send(service, refused)
        assert received(sample(server, key)) == 600
        assert sum(health(server, key)["users"].values()) == 200


@pytest.mark.parametrize("ending", [Server.stop, Server.kill])
def test_what_was_acknowledged_under_load_outlives_the_server(tmp_path, ending):
    with Server(tmp_path) as server:
        key, service = server.create()["key"], server.service
        decided, batches = [], []

        def keep_asking(name):
            with suppress(httpx.TransportError):
                for user in map(f"{name}-{{}}".format, itertools.count()):
                    answer(service.post("/v1/assign", json={"experiment": key, "user_id": user}))
                    decided.append(user)

        def keep_sending():
            """Returns the batch that got no answer."""
            with suppress(httpx.TransportError):
                while True:
                    batch = live(50, f"batch-{len(batches)}", experiment=key)
                    send(service, batch)
                    batches.append(batch)
            return batch

        with ThreadPoolExecutor(4) as pool:
            asking, sending = pool.map(keep_asking, "abc"), pool.submit(keep_sending)
            try:
                eventually(lambda: len(decided) > 100 and len(batches) > 3)
            finally:
                ending(server)
            list(asking)
        if ending is Server.stop:
            assert server.process.returncode == 0
            assert not list(server.data_dir.glob("spool/*/*")), "it stores its spool as it stops"
        server.start()
        send(service, sending.result())
        assert received(sample(server, key)) == 50 * (len(batches) + 1)
        export = server.admin.get(f"/v1/experiments/{key}/exposures", params={"format": "jsonl"})
        stored = [json.loads(line)["user_id"] for line in export.text.splitlines()]
        assert set(decided) <= set(stored)
        assert len(stored) <= len(decided) + 3


def test_a_crowd_of_bad_requests_is_refused_under_a_memory_cap(tmp_path):
    """Together the bodies are 600 MB, and parsed they would be gigabytes."""
    swelling = b"[" + b'{"a":{}},' * 333_000 + b"0]"
    bodies = [
        ("/v1/events", b" " * (17 << 20)),
        ("/v1/events", b"[" * 900_000),
        ("/v1/events", swelling.ljust(15 << 20)),
        ("/v1/exposures", b"[" + b"{}," * 340_000 + b"0]"),
        ("/v1/assign/batch", swelling.ljust(15 << 20)),
        ("/v1/experiments", b"[" + b"[]," * 340_000 + b"0]"),
        ("/admin/sign-in", b"a" * (1 << 20)),
    ]
    with Server(tmp_path) as server:
        key, [worker] = server.create()["key"], server.worker_processes()
        cap = worker.memory_info().data + MEMORY_ALLOWANCE
        worker.rlimit(psutil.RLIMIT_DATA, (cap, cap))
        stalled = [half_sent(server, "/v1/assign", 16_000, bytes(15_000)) for _ in range(300)]
        with ThreadPoolExecutor(40) as pool:
            replies = pool.map(
                lambda each: server.admin.post(each[0], content=each[1]), bodies * 12
            )
            assert server.groups(key, ["user"]) != [None]
            # On a busy machine, a large body can take longer to send than the server waits: 408.
            assert {reply.status_code for reply in replies} <= {400, 403, 408, 413, 422, 503}
        for connection in stalled:
            connection.close()
        huge_header = server.admin.get("/healthz", headers={"Cookie": "a" * 100_000})
        assert huge_header.status_code == 431
        assert server.worker_processes() == [worker]
        padded = json.dumps({"events": live(10, experiment=key)}).ljust(16 << 20)
        assert answer(server.service.post("/v1/events", content=padded))["accepted"] == 10
