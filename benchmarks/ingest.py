"""Durable `POST /v1/events` into full reservoirs, against `json.loads` of the same bodies.

With `--memory MILLIONS`, the worker's memory and the database's size as events add up instead.
With `--experiments N`, events that name no experiment, which N experiments then take.
"""

import argparse
import http.client
import json
import random
import statistics
import tempfile
import time
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta

import psutil

from tests.support.postgres import Postgres
from tests.support.servers import Server

BATCH = 1_000
FILLING_BATCHES = 300
ROUNDS = 10
BATCHES_IN_A_ROUND = 20
SHAPES = {
    "plain": {},
    "with attributes and a payload": {
        "attributes": {"country": "US", "plan": "pro"},
        "payload": {"items": 3, "coupon": "WELCOME", "path": "/checkout/done"},
    },
}


def template(experiment, details):
    """A body whose ids and users differ once `@` is replaced."""
    generator, start = random.Random(1), datetime.now(UTC)
    events = [
        {
            "id": f"order-@-{n}",
            "user_id": f"user-@-{generator.randrange(10**6)}",
            "time": (start + timedelta(microseconds=37 * n)).isoformat(),
            "name": "purchase",
            "value": round(generator.lognormvariate(3, 1), 2),
            "experiment": experiment,
        }
        | details
        for n in range(BATCH)
    ]
    return json.dumps({"events": events}).encode()


class Sender:
    def __init__(self, server, details, experiments=1):
        keys = [server.create()["key"] for _ in range(experiments)]
        self._template = template(keys[0] if experiments == 1 else None, details)
        self._headers = {"Authorization": f"Bearer {server.service.token}"}
        self._connection = http.client.HTTPConnection("127.0.0.1", server.port)
        self.batches = 0

    def close(self):
        self._connection.close()

    def next_body(self):
        self.batches += 1
        return self._template.replace(b"@", b"%d" % self.batches)

    def send(self, body):
        self._connection.request("POST", "/v1/events", body, self._headers)
        assert json.load(self._connection.getresponse())["accepted"] == BATCH


def seconds_each(work, bodies):
    start = time.perf_counter()
    for body in bodies:
        work(body)
    return (time.perf_counter() - start) / len(bodies)


def speed(sender):
    for _ in range(FILLING_BATCHES):
        sender.send(sender.next_body())
    rounds = []
    for _ in range(ROUNDS):
        bodies = [sender.next_body() for _ in range(BATCHES_IN_A_ROUND)]
        rounds.append((seconds_each(json.loads, bodies), seconds_each(sender.send, bodies)))
    loads, ingest = map(statistics.median, zip(*rounds, strict=True))
    return (
        f"{ingest / loads:.1f}× json.loads ({ingest * 1e3:.1f} against {loads * 1e3:.2f} ms a "
        f"batch), {BATCH / ingest:,.0f} events/s"
    )


def memory(sender, server, millions):
    for million in range(1, millions + 1):
        while sender.batches * BATCH < million * 10**6:
            sender.send(sender.next_body())
        resident = max(p.memory_info().rss for p in psutil.Process(server.process.pid).children())
        stored = sum(path.stat().st_size for path in server.data_dir.glob("*.db"))
        print(f"{million:3} million: worker {resident / 1e6:.0f} MB, SQLite {stored / 1e6:.1f} MB")


def fan_out(sender):
    bodies = [sender.next_body() for _ in range(100)]
    loads = seconds_each(json.loads, bodies)
    times = [seconds_each(sender.send, [body]) for body in bodies]
    for name, seconds in ("slowest", max(times)), ("last ten", statistics.median(times[-10:])):
        print(f"{name} of 100 batches: {seconds:.2f} s, {seconds / loads:,.0f}× json.loads")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgresql", action="store_true")
    parser.add_argument("--memory", type=int, metavar="MILLIONS")
    parser.add_argument("--experiments", type=int, metavar="N")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        url = None
        if arguments.postgresql:
            postgres = Postgres(durable=True)
            stack.callback(postgres.remove)
            url = postgres.create_database()
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        server = stack.enter_context(Server(folder, url))
        if arguments.memory:
            with closing(Sender(server, {})) as sender:
                memory(sender, server, arguments.memory)
            return
        if arguments.experiments:
            with closing(Sender(server, {}, arguments.experiments)) as sender:
                fan_out(sender)
            return
        for name, details in SHAPES.items():
            with closing(Sender(server, details)) as sender:
                print(f"{name:30}{speed(sender)}")


if __name__ == "__main__":
    main()
