"""Each admin page with 1,000 experiments and a million exposures, against 10 and a thousand.

Filling the large store takes a while, so a folder given as the argument keeps both for next time.
"""

import statistics
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from assign.services.config.transfer.config_files import ConfigFile, apply_config
from benchmarks.decision import TARGETING
from benchmarks.load import quiet_logs
from tests.support.admin import person
from tests.support.servers import HALVES, Server, answer

ROUNDS = 25
BATCH = 10_000
EXPERIMENTS_PER_LAYER = 5
BUSIEST = "experiments/experiment-0"
PAGES = [
    "",
    "?q=team",
    "?tag=area-1",
    "?mine=1",
    "?stale=1",
    BUSIEST,
    *(f"{BUSIEST}/{tab}" for tab in ("health", "samples", "qa?user=user-1", "history", "code")),
    *(f"{BUSIEST}/{step}" for step in ("edit", "ramp", "reweight", "restart", "stop")),
    "new-experiment",
    "lookup?user_id=user-1",
    "layers",
    "layers/layer-1",
    "holdouts",
    "holdouts/everything",
    "holdouts/everything/edit",
    "history",
    "reviews",
    "calculator",
    "people",
    "tokens",
]


def fill(server, experiments, exposures):
    """Half of the exposures are in one experiment, and half are spread over four more."""
    layers = [{"key": f"layer-{n}"} for n in range(experiments // EXPERIMENTS_PER_LAYER)]
    entries = [
        {"key": f"experiment-{n}", "status": "running", "groups": HALVES, "owner": "A team"}
        | {"tags": [f"area-{n % 5}"]}
        for n in range(experiments)
    ]
    for n in range(EXPERIMENTS_PER_LAYER, experiments):
        layer = f"layer-{n // EXPERIMENTS_PER_LAYER}"
        entries[n] |= {
            "layer": layer,
            "traffic": 15,
            "holdout": "everything",
            "targeting": TARGETING,
        }
    holdouts = [{"key": "everything", "traffic": 5}]
    config = ConfigFile(format=1, layers=layers, holdouts=holdouts, experiments=entries)
    with server.database() as database:
        apply_config(database, "benchmark", config)
    server.settle()
    for n, count in enumerate([exposures // 2] + [exposures // 8] * 4):
        for start in range(0, count, BATCH):
            expose(server, f"experiment-{n}", range(start, min(count, start + BATCH)))


def expose(server, key, numbers):
    users, now = [f"user-{number}" for number in numbers], datetime.now(UTC)
    days = [(now - timedelta(days)).isoformat() for days in range(30)]
    exposures = [
        {"experiment": key, "user_id": user, "group": group, "time": days[index % len(days)]}
        for index, (user, group) in enumerate(zip(users, server.groups(key, users), strict=True))
    ]
    receipt = answer(server.service.post("/v1/exposures", json={"exposures": exposures}))
    assert receipt["accepted"] == len(users)


def milliseconds(visitor, page):
    started = time.perf_counter()
    visitor.get(f"/{page}").raise_for_status()
    return 1000 * (time.perf_counter() - started)


def compare(pages):
    """`pages` has each page's visitor and path in the small store, and in the large one."""
    print(f"{'page':44}{'small':>9}{'large':>9}{'ratio':>7}")
    for name, sides in pages.items():
        rounds = [[milliseconds(*side) for side in sides] for _ in range(ROUNDS)]
        few, many = map(statistics.median, zip(*rounds, strict=True))
        print(f"{name:44}{few:6.1f} ms{many:6.1f} ms{many / few:6.2f}×")


def main(folder):
    with Server(folder / "small") as small, Server(folder / "large") as large:
        if not (folder / "filled").exists():
            fill(small, 10, 1_000)
            fill(large, 1_000, 1_000_000)
            (folder / "filled").touch()
        visitors = [person(small, "admin"), person(large, "admin")]
        compare({f"/{page}": [(visitor, page) for visitor in visitors] for page in PAGES})


if __name__ == "__main__":
    quiet_logs()
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1] if len(sys.argv) > 1 else temporary))
