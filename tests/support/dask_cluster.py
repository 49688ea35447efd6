"""A real Dask scheduler and worker processes on loopback."""

import os
import subprocess
import sys
from pathlib import Path

from distributed import Client

from tests.support.ports import free_port


class DaskCluster:
    def __init__(self, folder):
        self._folder = Path(folder)
        self.address = f"tcp://127.0.0.1:{free_port()}"
        self.workers = []
        self._scheduler = self._start(
            "scheduler", "--host", self.address, "--dashboard-address", "127.0.0.1:0"
        )

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for process in [*self.workers, self._scheduler]:
            process.kill()
            process.wait()

    def add_workers(self, count):
        """With no nanny, a worker is one process, and stays dead when it is killed."""
        options = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--nthreads", "1"]
        options += ["--no-nanny", "--local-directory", str(self._folder)]
        self.workers += [self._start("worker", self.address, *options) for _ in range(count)]
        with self.client() as client:
            client.wait_for_workers(len(self.workers), timeout=60)

    def kill_worker(self):
        worker = self.workers.pop()
        worker.kill()
        worker.wait()

    def client(self):
        return Client(self.address, timeout=60, set_as_default=False)

    def _start(self, role, *options):
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}", "--no-dashboard", *options]
        env = os.environ | {"DASK_TEMPORARY_DIRECTORY": str(self._folder)}
        with open(self._folder / f"{role}.log", "a") as log:
            return subprocess.Popen(command, stdout=log, stderr=log, env=env)
