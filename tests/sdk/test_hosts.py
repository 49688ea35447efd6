"""The client inside the programs that really fork, freeze and kill it."""

import os
import shlex
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib.metadata import files
from pathlib import Path

import httpx
import pytest

from tests.sdk.test_processes import environment, program, received
from tests.support.findings import health
from tests.support.waiting import eventually

APPS = Path(__file__).with_name("apps")
BUY = """
def buy(user):
    client.assign(KEY, user)
    client.track(user, experiment=KEY)
"""


def arrived(server, key):
    return sum(health(server, key)["users"].values()), received(server, key).total()


def finish(server, key, text):
    with program(server, key, BUY + text) as process:
        return process.communicate(timeout=60)[0]


@contextmanager
def running(command, stop, **options):
    with subprocess.Popen(command, cwd=APPS, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            os.killpg(process.pid, stop)


def test_a_process_pool_loses_nothing(sqlite_server):
    key = sqlite_server.create()["key"]
    pool = "with multiprocessing.get_context('fork').Pool(3) as pool: pool.map(buy, range(300))"
    finish(sqlite_server, key, pool)
    assert arrived(sqlite_server, key) == (300, 300)


@pytest.mark.parametrize("ending", ["os._exit(0)", "os.kill(os.getpid(), signal.SIGKILL)"])
def test_the_next_start_sends_what_a_killed_process_accepted(sqlite_server, ending):
    key = sqlite_server.create()["key"]
    finish(sqlite_server, key, f"for user in range(500): buy(user)\n{ending}")
    finish(sqlite_server, key, "")
    assert arrived(sqlite_server, key) == (500, 500)


def test_a_batch_that_arrived_just_before_a_kill_counts_once(sqlite_server, relay, connect):
    key = sqlite_server.create()["key"]
    relay.service = sqlite_server.service
    relay.faults["/v1/events"] = lambda request: relay.forward(request) and None
    text = """
signal.signal(signal.SIGUSR1, lambda *_: (buy(3), os._exit(0)))
with client._sender.events.lock:  # They go as one batch, since no second one would be sent.
    buy(1); buy(2)
client.flush(0)
for _ in range(6_000): time.sleep(0.01)
"""
    with program(relay, key, BUY + text) as process:
        eventually(lambda: received(sqlite_server, key).total() == 2)
        process.send_signal(signal.SIGUSR1)
    relay.faults.clear()
    assert connect().flush(20)
    assert arrived(sqlite_server, key) == (3, 3)


def test_a_record_made_by_a_later_exit_handler_is_kept(sqlite_server):
    key = sqlite_server.create()["key"]
    finish(sqlite_server, key, "import atexit; atexit._run_exitfuncs(); buy(1); buy(2)")
    finish(sqlite_server, key, "")
    assert arrived(sqlite_server, key) == (2, 2)


def test_a_fork_without_hooks_is_noticed(sqlite_server):
    key = sqlite_server.create()["key"]
    forking = """
import ctypes, threading
client.close()
for thread in threading.enumerate()[1:]:
    thread.join()
# A child would wait for ever for a thread that wanted the interpreter's lock at the fork. So each
# runs until it blocks, and then stays asleep.
sys.setswitchinterval(600)
sender.SEND_SECONDS = 600
client = Client(os.environ["URL"], os.environ["TOKEN"], poll_seconds=600)
buy("parent")
while sum(frame.f_code.co_name == "wait" for frame in sys._current_frames().values()) < 2:
    time.sleep(0.01)
if ctypes.PyDLL(None).fork() == 0:
    signal.alarm(20)
    buy("child")
    os._exit(0)
os.wait()
buy("parent again")
"""
    finish(sqlite_server, key, forking)
    assert arrived(sqlite_server, key) == (3, 3)


def test_celery_workers_that_are_replaced_lose_nothing(sqlite_server, tmp_path):
    key = sqlite_server.create()["key"]
    (broker := tmp_path / "broker").mkdir()
    env = environment(sqlite_server, key) | {"BROKER_FOLDER": str(broker)}
    subprocess.run([sys.executable, "tasks.py"], cwd=APPS, env=env, check=True)
    worker = "-m celery -A tasks worker --concurrency 2 --max-tasks-per-child 5"
    with running([sys.executable, *worker.split()], signal.SIGKILL, env=env):
        eventually(lambda: arrived(sqlite_server, key) == (20, 20), 60)
    finish(sqlite_server, key, "")
    assert arrived(sqlite_server, key) == (20, 20)


def test_uwsgi_workers_send_and_see_a_pause(sqlite_server):
    key, users = sqlite_server.create()["key"], range(40)
    # UWSGI names another build to try, with any options that it needs.
    uwsgi = shlex.split(os.environ.get("UWSGI", "")) or [
        file.locate() for file in files("uwsgi") if file.name == "uwsgi"
    ]
    with socket.create_server(("127.0.0.1", 0)) as listener:
        options = f"--master --processes 2 --module shop:app --http-socket fd://{listener.fileno()}"
        options += " --socket-timeout 30"
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        packages = [path for path in sys.path if path.endswith("site-packages")]
        paths = os.pathsep.join([str(APPS.parents[2]), *packages])
        env = environment(sqlite_server, key) | {"PYTHONPATH": paths}
        with (
            running(
                [*uwsgi, *options.split()], signal.SIGKILL, env=env, pass_fds=[listener.fileno()]
            ),
            httpx.Client(
                base_url=url, headers={"connection": "close"}, timeout=30, verify=False
            ) as http,
            ThreadPoolExecutor(4) as pool,
        ):

            def look():
                return list(pool.map(lambda _: http.get("/look").json(), range(8)))

            served = list(pool.map(lambda user: http.post(f"/buy/{user}").json()["group"], users))
            assert served == sqlite_server.groups(key, list(users))
            # One more event is the master's.
            eventually(lambda: look() and arrived(sqlite_server, key) == (40, 41))

            sqlite_server.change(key, status="paused")
            paused = set()

            def both_workers_are_paused():
                paused.update(each["pid"] for each in look() if each["reason"] == "paused")
                return len(paused) == 2

            eventually(both_workers_are_paused)
            # New workers come from the master, which still holds the config from before.
            for pid in paused:
                os.kill(pid, signal.SIGKILL)
            assert {each["reason"] for each in look()} == {"paused"}


def test_a_frozen_process_can_wait_for_a_fresh_config(sqlite_server):
    key = sqlite_server.create()["key"]
    text = """
client.close()
client = Client(os.environ["URL"], os.environ["TOKEN"], poll_seconds=60, max_config_age=0.2)
os.kill(os.getpid(), signal.SIGSTOP)
print(client.config_age > 0.2, client.assign(KEY, "u").reason)
"""
    with program(sqlite_server, key, text) as process:
        os.waitpid(process.pid, os.WUNTRACED)
        sqlite_server.change(key, status="paused")
        time.sleep(0.3)
        process.send_signal(signal.SIGCONT)
        assert process.stdout.read() == "True paused\n"
