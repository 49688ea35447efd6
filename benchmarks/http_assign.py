"""`POST /v1/assign` on one worker and each database, against a do-nothing Flask route.

The server under load has one core and wrk another. PostgreSQL may use either.
"""

import statistics
import tempfile
from collections import defaultdict
from contextlib import ExitStack

from assign.services.config.transfer.config_files import ConfigFile, apply_config
from benchmarks.decision import TARGETING
from benchmarks.load import assign_script, flask_peer, on_core, put_under_load, quiet_logs
from tests.support.postgres import Postgres
from tests.support.servers import HALVES, Server

EXPERIMENTS = 1_000
ROUNDS = 3
PEER = "do-nothing Flask route"
SERVER_CORE, WRK_CORE = 0, -1


def fill(server):
    settings = {"status": "running", "groups": HALVES, "targeting": TARGETING}
    entries = [{"key": f"experiment-{n}"} | settings for n in range(EXPERIMENTS)]
    with server.database() as database:
        apply_config(database, "benchmark", ConfigFile(format=1, experiments=entries))


def measure(folder, peer, sqlite, postgresql):
    """Median rates, from rounds that take the contenders in turn."""
    looking = assign_script(folder, sqlite.service.token, experiment="experiment-0", expose=False)
    rates = defaultdict(list)
    for turn in range(ROUNDS):
        rates[PEER].append(put_under_load(peer, looking).rate)
        rates["SQLite, expose false"].append(put_under_load(sqlite.url, looking).rate)
        # A new experiment each round, so that every exposure is a user's first.
        key = f"experiment-{turn + 1}"
        for name, server in (("SQLite", sqlite), ("PostgreSQL", postgresql)):
            script = assign_script(folder, server.service.token, experiment=key)
            rates[name].append(put_under_load(server.url, script).rate)
            # Reading health drains the spool, which would otherwise slow the next contender.
            assert all(server.admin.get(f"/v1/experiments/{key}/health").json()["users"].values())
    return {name: statistics.median(measured) for name, measured in rates.items()}


def main():
    with ExitStack() as running:
        folder = running.enter_context(tempfile.TemporaryDirectory())
        url = running.enter_context(Postgres(durable=True)).create_database()
        with on_core(SERVER_CORE):
            sqlite = running.enter_context(Server(f"{folder}/sqlite"))
            postgresql = running.enter_context(Server(f"{folder}/postgresql", url))
            peer = running.enter_context(flask_peer())
        for server in (sqlite, postgresql):
            fill(server)
            server.service.post("/v1/assign/all", json={"user_id": "compiles every experiment"})
        with on_core(WRK_CORE):
            rates = measure(folder, peer, sqlite, postgresql)
        for name, rate in rates.items():
            print(f"{name:26}{rate:9,.0f}/s {rate / rates[PEER]:6.2f}× Flask")
        print(f"PostgreSQL has {rates['PostgreSQL'] / rates['SQLite']:.2f}× the rate of SQLite")
        megabytes = sqlite.worker_processes()[0].memory_info().rss / 1e6
        print(f"worker with {EXPERIMENTS:,} experiments: {megabytes:.0f} MB resident")


if __name__ == "__main__":
    quiet_logs()
    main()
