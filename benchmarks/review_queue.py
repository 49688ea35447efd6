"""Saving a verdict and getting the next item, in a draw of 10,000 against one of 100.

The reviewer has already judged half of each draw. Both the API and the workbench are timed, on
both databases. The argument is the large draw's size.
"""

import statistics
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

from sqlalchemy import select

from assign.store.reviews.items import review_items
from assign.store.reviews.verdicts import review_verdicts
from benchmarks.load import quiet_logs
from tests.support.admin import fields, person
from tests.support.postgres import Postgres
from tests.support.reviews import GROUPS, Draw
from tests.support.servers import Server, answer

SMALL = 100
ROUNDS = 40


def half_reviewed(server, size, reviewer):
    """Each draw has an experiment of its own, and no statistics are gathered after it is filled."""
    groups = [{"key": key, "weight": 1} for key in GROUPS]
    sampler = {"key": "uniform", "kind": "uniform", "size": size // 2}
    key, now = server.create(groups=groups, samplers=[sampler])["key"], datetime.now(UTC)
    events = [
        {"id": n, "user_id": n, "time": now.isoformat(), "experiment": key, "group": GROUPS[n % 2]}
        | {"payload": {"question": f"Where is order {n}?", "answer": "It is **on its way**."}}
        for n in range(size)
    ]
    answer(server.service.post("/v1/events", json={"events": events}))
    draw = Draw(server, key)
    draw.claim(server.admin)
    server.admin.delete(f"{draw.path}/claim")
    first_half = select(review_items.c.id).filter_by(draw_id=draw.id).order_by("turn")
    given = {"draw_id": draw.id, "reviewer": reviewer, "verdict": "OK", "note": "", "time": now}
    with server.database() as database, database.write() as connection:
        ids = connection.scalars(first_half.limit(size // 2)).all()
        connection.execute(review_verdicts.insert(), [given | {"item_id": id} for id in ids])
    return draw


def by_api(server, size):
    client = server.client("reviewer", f"reviewer-{size}")
    draw = half_reviewed(server, size, f"token:reviewer-{size}")
    item = draw.claim(client)
    while True:
        yield
        answer(draw.judge(client, item))
        item = draw.claim(client)


def by_workbench(server, size):
    visitor = person(server, "reviewer")
    draw = half_reviewed(server, size, visitor.email)
    sent = visitor.act(f"/draws/{draw.id}/claim")
    while True:
        path = sent.headers["location"].removeprefix("/admin")
        form = fields(visitor.get(path).raise_for_status())
        yield
        sent = visitor.post(path, data=form | {"verdict": "OK"})


def milliseconds(reviewing):
    started = time.perf_counter()
    next(reviewing)
    return 1000 * (time.perf_counter() - started)


def compare(name, folder, database_url, large):
    """Two stores, so that the small draw does not pay for the large one's tables."""
    with Server(folder / "a", database_url()) as a, Server(folder / "b", database_url()) as b:
        for way in (by_api, by_workbench):
            sides = way(a, SMALL), way(b, large)
            rounds = [[milliseconds(side) for side in sides] for _ in range(1 + ROUNDS)]
            few, many = map(statistics.median, zip(*rounds[1:], strict=True))
            print(f"{name:12}{way.__name__:14}{few:6.1f} ms{many:6.1f} ms{many / few:6.2f}×")


def main(folder, large):
    print(f"{'':26}{SMALL:9,}{large:9,}{'ratio':>7}")
    compare("SQLite", folder / "sqlite", lambda: None, large)
    postgres = Postgres()
    try:
        compare("PostgreSQL", folder / "postgresql", postgres.create_database, large)
    finally:
        postgres.remove()


if __name__ == "__main__":
    quiet_logs()
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), int(sys.argv[1]) if len(sys.argv) > 1 else 10_000)
