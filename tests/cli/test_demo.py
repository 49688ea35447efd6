import os
import re
import signal
import socket
import subprocess
from contextlib import contextmanager, suppress

import httpx

from tests.support.ports import free_port
from tests.support.servers import ASSIGN, answer
from tests.support.waiting import eventually


@contextmanager
def demo(folder, port):
    """Its settings name a "real" store in `folder`, and its temporary files go there too."""
    real = {
        "ASSIGN_DATA_DIR": f"{folder}/real",
        "assign_database_url": f"sqlite:///{folder}/real.db",
    }
    with subprocess.Popen(
        [ASSIGN, "demo", "--port", str(port)],
        env=os.environ | real | {"TMPDIR": str(folder)},
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def is_up(client):
    with suppress(httpx.TransportError):
        return client.get("/readyz").is_success


def test_the_demo_shows_its_scenarios_and_leaves_nothing_behind(tmp_path):
    port = free_port()
    web = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60)
    with demo(tmp_path, port) as process, web:
        printed = ""
        for line in process.stdout:
            printed += line
            if "ASSIGN_TOKEN" in line:
                break
        admin, reviewer = re.findall(r"http\S+code=\w+", printed)
        web.headers["Authorization"] = f"Bearer {printed.rpartition('=')[2].strip()}"
        eventually(lambda: is_up(web), 60)
        assert [path.name[:12] for path in tmp_path.iterdir()] == ["assign-demo-"]

        healthy, uneven, salted = (
            answer(web.get(f"/v1/experiments/{key}/health"))
            for key in ("checkout", "search-ranking", "onboarding")
        )
        # Salts are new in each run, and one in a thousand may raise the alarm.
        assert (healthy["mismatches"], healthy["srm"]["p_value"] > 1e-6) == (0, True)
        assert len(healthy["days"]) >= 14
        assert (uneven["mismatches"], uneven["srm"]["alarm"]) == (0, True)
        assert [sender["token_name"] for sender in salted["mismatch_senders"]] == ["android-app"]
        won, harmed, undecided, shipped = (
            answer(web.get(f"/v1/experiments/{key}/results"))
            for key in ("buy-again", "checkout", "product-photos", "free-shipping")
        )
        for results, outcome in ((won, "ship"), (harmed, "harm"), (undecided, "keep_going")):
            assert results["outcome"] == outcome or results["alarm"] == "uneven_split"
        assert {harm["role"] for harm in harmed["harms"]} <= {"guardrail"}
        assert shipped["decision"]["figures"]["units"] == shipped["units"]
        for experiment in answer(web.get("/v1/experiments"))["experiments"]:
            assert "Generated" in experiment["hypothesis"]

        assert web.get("/demo/admin?code=wrong").is_client_error
        assert web.get("/admin/").status_code == 303
        assert "Tokens" in web.get(admin, follow_redirects=True).text
        reviews = web.get(reviewer, follow_redirects=True).text
        assert ["Waiting" in reviews, "Closed" in reviews, "Tokens" in reviews] == [
            True,
            True,
            False,
        ]

        os.killpg(process.pid, signal.SIGHUP)  # The terminal is closed.
        process.wait(30)
    assert list(tmp_path.iterdir()) == []


def test_stopping_it_while_it_fills_removes_the_folder(tmp_path):
    with demo(tmp_path, free_port()) as process:
        assert "Generating" in process.stderr.readline()
        process.terminate()
        process.wait(30)
    assert list(tmp_path.iterdir()) == []


def test_a_busy_port_is_named_before_anything_is_generated(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        with demo(tmp_path, port) as process:
            assert f"cannot listen on 127.0.0.1:{port}" in process.stderr.readline()
            assert process.wait(30) == 1


def test_a_real_server_has_no_such_entrance(sqlite_server):
    assert sqlite_server.admin.get("/demo/admin?code=x").status_code == 404
