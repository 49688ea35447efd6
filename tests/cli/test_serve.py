import json
import re
import stat
import subprocess

import httpx

from tests.support.servers import Server
from tests.support.waiting import eventually

USERS = [f"user-{number}" for number in range(500)]


def test_the_first_start_prints_requests_that_work_and_a_restart_moves_nobody(
    database_url, tmp_path
):
    with Server(tmp_path, database_url) as server:
        pasted = "\n".join(re.findall(r"^(?:export|curl) .*", server.output(), re.MULTILINE))
        replies = subprocess.run(["sh", "-c", pasted], capture_output=True, text=True).stdout
        assert json.loads(replies[replies.rindex('{"experiment"') :])["reason"] == "assigned"
        before = server.groups("checkout", USERS)
        server.stop()
        server.start()
        assert server.groups("checkout", USERS) == before
        assert server.output().count("ASSIGN_TOKEN=") == 1


def test_every_worker_follows_changes_made_elsewhere(database_url, tmp_path):
    server = Server(tmp_path, database_url, workers=2)
    token = server.cli("token", "create", "web", "--role", "service").stdout.removesuffix("\n")

    def answers():
        """Each request has a new connection, which may go to either worker."""
        question = {"experiment": "a", "user_id": 42}
        headers = {"Authorization": f"Bearer {token}", "Connection": "close"}
        with httpx.Client(base_url=server.url, headers=headers, timeout=30) as client:
            replies = [client.post("/v1/assign", json=question).json() for _ in range(20)]
        return {reply.get("reason") or reply["error"]["code"] for reply in replies}

    with server:
        assert "ASSIGN_TOKEN" not in server.output()
        server.cli("experiment", "create", "a", "--group", "on=1", "--status", "running")
        eventually(lambda: answers() == {"assigned"})
        server.cli("token", "revoke", "web")
        eventually(lambda: answers() == {"unauthenticated"})


def test_a_busy_port_is_refused_and_not_shared(sqlite_server, tmp_path):
    refused = Server(tmp_path).cli("serve", "--port", sqlite_server.port, check=False)
    assert refused.returncode == 1
    assert "cannot listen" in refused.stderr


def test_the_data_folder_is_private(sqlite_server):
    assert stat.S_IMODE(sqlite_server.data_dir.stat().st_mode) == 0o700
