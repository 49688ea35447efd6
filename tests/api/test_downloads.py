"""Exports are whole or refused, and no download or report keeps a pause waiting."""

import asyncio
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest
from sqlalchemy import event

from assign.services.installation import open_store
from assign.settings import Settings
from assign.store.ingest import exposures
from tests.support.exposures import add_exposures
from tests.support.servers import Server
from tests.support.waiting import eventually

ROWS = 12_000
MEGABYTES = [bytes(1 << 20)] * 3


def test_eight_stalled_downloads_leave_room_for_a_pause_and_a_revocation(tmp_path):
    with Server(tmp_path) as server, ExitStack() as stack:
        key, admin = server.create()["key"], server.admin
        server.token("service", "leaked")
        with server.database() as database:
            add_exposures(database, key, ROWS, "ж" * 200)  # 15 MB as JSON, more than sockets hold.
        path = f"/v1/experiments/{key}/exposures?format=jsonl"
        request = f"GET {path} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {admin.token}\r\n\r\n"
        stalled = [socket.create_connection(("127.0.0.1", server.port), 60) for _ in range(8)]
        for connection in stalled:
            stack.enter_context(connection).sendall(request.encode())
        for connection in stalled:
            assert connection.recv(12) == b"HTTP/1.1 200"

        assert server.change(key, status="paused")["status"] == "paused"
        assert admin.delete("/v1/tokens/leaked").is_success
        whole = admin.get(path)
        assert len(whole.text.splitlines()) == ROWS
        assert int(whole.headers["content-length"]) == len(whole.content)

        eventually(lambda: not list(server.data_dir.glob("download-*")))
        # Its file has no name by now, and still arrives whole.
        with stalled[0].makefile("rb") as late:
            while late.readline() != b"\r\n":
                pass
            assert late.read(len(whole.content)) == whole.content


def test_the_pages_of_an_export_cost_the_same_wherever_they_begin(tmp_path):
    steps = []

    def steps_to_export(key, count):
        add_exposures(database, key, count)
        steps.clear()
        after = read = 0
        with database.read() as connection:
            until = exposures.last_sequence(connection)
            while after < until:
                rows, after = exposures.page(connection, key, after, until, 500)
                read += len(rows)
        assert read == count
        return len(steps)

    with closing(open_store(Settings(data_dir=tmp_path))) as database:

        @event.listens_for(database.engine, "checkout")
        def count_steps(connection, *_):
            connection.set_progress_handler(lambda: steps.append(1), 100)

        assert steps_to_export("large", 20_000) <= 11 * steps_to_export("small", 2_000)


@pytest.mark.parametrize(
    "slow",
    [
        "GET /v1/experiments/a/exposures",
        "GET /v1/exposures",
        "GET /v1/draws/1/verdicts/export",
        "GET /admin/experiments/a/samples.csv",
        "GET /admin/draws/1/report",
        "GET /v1/experiments/a/samples/uniform/estimates",
        "POST /v1/experiments/a/draws",
        "POST /admin/sign-in",
    ],
)
def test_slow_requests_never_take_the_threads_of_a_pause_or_a_revocation(slow):
    from assign.server.pools import RequestPools

    async def crowd():
        pools, done = RequestPools(), threading.Event()
        busy = [asyncio.create_task(pools.find(*slow.split()).run(done.wait)) for _ in range(20)]
        await asyncio.sleep(0)
        try:
            for urgent in (
                "GET /v1/experiments/export",
                "PATCH /v1/experiments/a",
                "DELETE /v1/tokens/1",
                "POST /admin/experiments/a/status/pause",
                "POST /admin/tokens/1/revoke",
            ):
                assert await asyncio.wait_for(pools.find(*urgent.split()).run(int, "1"), 10) == 1
        finally:
            done.set()
            await asyncio.gather(*busy)

    with ThreadPoolExecutor() as thread:  # The browser's tests leave a loop on the main thread.
        thread.submit(asyncio.run, crowd()).result()


@pytest.mark.parametrize(("total", "free"), [(10 << 20, 2 << 20), (100 << 30, 1 << 30)])
def test_a_download_leaves_disk_space_for_the_store(tmp_path, monkeypatch, total, free):
    from assign.errors import Unavailable
    from assign.server.download_files import DownloadFiles

    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(total=total, free=free))
    with pytest.raises(Unavailable, match="free space"):
        DownloadFiles(tmp_path).gather(MEGABYTES)
    assert not list(tmp_path.iterdir())
    assert DownloadFiles(tmp_path).gather([b"small"]) == b"small"


def test_a_new_worker_deletes_only_the_downloads_of_dead_ones(tmp_path):
    from assign.server.download_files import DownloadFiles

    with DownloadFiles(tmp_path).gather(MEGABYTES) as living:
        (tmp_path / "download-left.tmp").write_text("user-1")
        DownloadFiles(tmp_path)
        assert list(map(str, tmp_path.iterdir())) == [living.name]
