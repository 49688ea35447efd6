import json
import subprocess
from contextlib import closing

import pytest

from tests.support.node import JS, node_command
from tests.support.relay import Relay


class Node:
    """A Node process that runs what it is given. It ends by itself once its input does."""

    def __init__(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen(node_command("test/drive.js"), cwd=JS, text=True, **pipes)

    def start(self, code, given=None):
        print(json.dumps([code, given]), file=self.process.stdin, flush=True)

    def run(self, code, given=None):
        self.start(code, given)
        return json.loads(self.process.stdout.readline())

    def value(self, expression, given=None):
        return self.run(f"return {expression}", given)

    def connect(self, url, token="the-relay-has-one", **options):
        """Sets the global `client`."""
        options = {"pollSeconds": 0.03, "startTimeoutSeconds": 20} | options
        code = "client = await Client.connect(given[0], given[1], { logger, ...given[2] })"
        self.run(code, [url, token, options])

    def log(self):
        return "\n".join(self.value("logged"))

    def close(self):
        with self.process:
            self.process.kill()


@pytest.fixture
def node(tmp_path_factory, monkeypatch):
    # A later relay may get the same port, and so the spool that this test leaves.
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
    with closing(Node()) as started:
        yield started


@pytest.fixture
def relay(sqlite_server):
    assert sqlite_server.service.token
    with closing(Relay(sqlite_server)) as started:
        yield started
