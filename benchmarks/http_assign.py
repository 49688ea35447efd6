"""`POST /v1/assign` on one worker against a do-nothing Flask route, and the worker's memory."""

import statistics
import tempfile
from collections import defaultdict

import psutil

from assign.services.config_files import ConfigFile, apply_config
from benchmarks.decision import TARGETING
from benchmarks.load import assign_script, flask_peer, requests_per_second
from tests.support.servers import HALVES, Server

EXPERIMENTS = 1_000
ROUNDS = 3


def fill(server):
    settings = {"status": "running", "groups": HALVES, "targeting": TARGETING}
    entries = [{"key": f"experiment-{n}"} | settings for n in range(EXPERIMENTS)]
    with server.database() as database:
        apply_config(database, "benchmark", ConfigFile(format=1, experiments=entries))


def main():
    with tempfile.TemporaryDirectory() as folder, Server(folder) as server, flask_peer() as peer:
        fill(server)
        token = server.service.token
        server.service.post("/v1/assign/all", json={"user_id": "compiles every experiment"})
        looking = assign_script(folder, token, experiment="experiment-0", expose=False)
        rates = defaultdict(list)
        for turn in range(ROUNDS):
            # A new experiment each round, so that every exposure is a user's first.
            key = f"experiment-{turn + 1}"
            contenders = {
                "do-nothing Flask route": (peer, looking),
                "assign, expose false": (server.url, looking),
                "assign, exposures on": (server.url, assign_script(folder, token, experiment=key)),
            }
            for name, (url, script) in contenders.items():
                rates[name].append(requests_per_second(url, script))
            # Reading health drains the spool, which would otherwise slow the next contender.
            assert all(server.admin.get(f"/v1/experiments/{key}/health").json()["users"].values())
        medians = {name: statistics.median(measured) for name, measured in rates.items()}
        for name, rate in medians.items():
            print(f"{name:26}{rate:9,.0f}/s {rate / medians['do-nothing Flask route']:6.2f}× Flask")
        processes = psutil.Process(server.process.pid).children()
        megabytes = max(process.memory_info().rss for process in processes) / 1e6
        print(f"worker with {EXPERIMENTS:,} experiments: {megabytes:.0f} MB resident")


if __name__ == "__main__":
    import logging

    import structlog

    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.WARNING))
    main()
