"""The reviewer's pages in the two stores of `admin_pages`, with events and draws added.

The small one gets 1,000 events and 10 draws, the large one 100,000 events and 100 draws. A folder
given as the argument keeps both for next time.
"""

import random
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks.admin_pages import BATCH, BUSIEST, compare, fill
from benchmarks.load import quiet_logs
from tests.support.admin import person
from tests.support.reviews import Draw
from tests.support.servers import Server, answer

KEY = BUSIEST.rpartition("/")[2]
DRAW_SIZE = 100


def add_events(server, count):
    rng, now = random.Random(1), datetime.now(UTC)
    days = [(now - timedelta(days)).isoformat() for days in range(30)]
    for start in range(0, count, BATCH):
        numbers = range(start, min(count, start + BATCH))
        users = [f"user-{number}" for number in numbers]
        events = [
            {"id": n, "user_id": user, "time": days[n % len(days)], "experiment": KEY}
            | {"group": group, "value": rng.lognormvariate(4, 1), "payload": {"order": n}}
            for n, user, group in zip(numbers, users, server.groups(KEY, users), strict=True)
        ]
        answer(server.service.post("/v1/events", json={"events": events}))


def add_draws(server, count):
    """The newest is half reviewed and open; the one before it is half reviewed and closed."""
    *_, closed, open_ = [Draw(server, KEY, "weighted", DRAW_SIZE) for _ in range(count)]
    for draw in (closed, open_):
        draw.work(server.admin, lambda event: ["OK", "Problem"][event["order"] % 2], DRAW_SIZE)
    closed.close()


def pages(server, visitor):
    open_, closed, *_ = (d["id"] for d in answer(server.admin.get(f"/v1/{BUSIEST}/draws"))["draws"])
    item = visitor.act(f"/draws/{open_}/claim").headers["location"].removeprefix("/admin/")
    return {
        "samples, uniform": f"{BUSIEST}/samples",
        "samples, weighted": f"{BUSIEST}/samples?sampler=weighted",
        "choose experiment": "reviews/new",
        "freeze a draw": f"{BUSIEST}/draws/new",
        "reviews": "reviews",
        "draw": f"draws/{open_}",
        "settings": f"draws/{open_}/settings",
        "workbench": item,
        "report": f"draws/{closed}/report",
        "verdicts": f"draws/{closed}/verdicts",
    }


def main(folder):
    with Server(folder / "small") as small, Server(folder / "large") as large:
        if not (folder / "filled").exists():
            sizes = (small, 10, 1_000, 1_000, 10), (large, 1_000, 1_000_000, 100_000, 100)
            for server, experiments, exposures, events, draws in sizes:
                fill(server, experiments, exposures)
                add_events(server, events)
                add_draws(server, draws)
            (folder / "filled").touch()
        visitors = {server: person(server, "editor") for server in (small, large)}
        sides = [(visitor, pages(server, visitor)) for server, visitor in visitors.items()]
        compare(
            {name: [(visitor, paths[name]) for visitor, paths in sides] for name in sides[0][1]}
        )


if __name__ == "__main__":
    quiet_logs()
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1] if len(sys.argv) > 1 else temporary))
