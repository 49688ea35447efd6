"""Load from wrk, and the do-nothing Flask route that it is compared with."""

import json
import logging
import os
import re
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import httpx
import structlog
from flask import Flask

from tests.support.ports import free_port
from tests.support.waiting import eventually

SECONDS = 3
CONNECTIONS = 32
DISTINCT_USERS = 200_000

do_nothing = Flask(__name__)
do_nothing.add_url_rule("/v1/assign", "nothing", lambda: "", methods=["POST"])


@contextmanager
def on_core(number):
    """Processes started meanwhile stay on that one of the available cores, with their threads."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {sorted(cores)[number]})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


@contextmanager
def flask_peer():
    """On Granian with one worker and one thread, which is Flask's fastest setting here."""
    port = free_port()
    options = f"--interface wsgi --blocking-threads 1 --no-log --port {port}".split()
    url = f"http://127.0.0.1:{port}"

    def is_up():
        with suppress(httpx.TransportError):
            return httpx.post(f"{url}/v1/assign").is_success

    with subprocess.Popen(
        [sys.executable, "-m", "granian", *options, f"{__name__}:do_nothing"]
    ) as peer:
        try:
            eventually(is_up)
            yield url
        finally:
            peer.terminate()


def assign_script(folder, token, **fields):
    """A wrk script that asks for many different users, with its requests built beforehand."""
    body = json.dumps({"user_id": "user-%d", "attributes": {"country": "US"}} | fields)
    script = Path(folder) / f"assign-{abs(hash(body + token))}.lua"
    script.write_text(f"""
local requests, turn = {{}}, 0
local headers = {{["Authorization"] = "Bearer {token}", ["Content-Type"] = "application/json"}}
function init()
  headers["Host"] = wrk.headers["Host"]
  for n = 1, {DISTINCT_USERS} do
    requests[n] = wrk.format("POST", "/v1/assign", headers, string.format('{body}', n))
  end
end
function request()
  turn = turn % {DISTINCT_USERS} + 1
  return requests[turn]
end
""")
    return script


class Load(NamedTuple):
    rate: float
    p99: str


def put_under_load(url, script):
    command = ["wrk", "--latency", "-t1", f"-c{CONNECTIONS}", f"-d{SECONDS}s", "-s", script, url]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "Non-2xx" not in report, report
    assert "Socket errors" not in report, report
    rate, p99 = (re.search(rf"{name}\s+(\S+)", report)[1] for name in ("Requests/sec:", " 99%"))
    return Load(float(rate), p99)


def quiet_logs():
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.WARNING))
