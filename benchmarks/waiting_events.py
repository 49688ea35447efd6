"""The CPU time of reading a sample while events wait for a link, in one process on SQLite.

The argument is the largest number of events, of which a hundredth and a tenth are timed too.
"""

import random
import statistics
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from benchmarks.load import quiet_logs
from tests.support.events import GROUPS, moment
from tests.support.stores import Store

ROUNDS = 3
BATCH = 10_000
USERS = 20_000
USERS_PER_ACCOUNT = 5


def expose(store):
    store.create(unit="account_id", assigned_elsewhere=True)
    about = {"experiment": "checkout", "time": moment()}
    for start in range(0, USERS, BATCH):
        accounts = {n: n // USERS_PER_ACCOUNT for n in range(start, start + BATCH)}
        store.report(
            [
                about
                | {"user_id": f"user-{n}", "group": GROUPS[account % 2]}
                | {"attributes": {"account_id": f"account-{account}"}}
                for n, account in accounts.items()
            ]
        )


def send(store, first, last):
    """They name no account, so each waits until its hold ends."""
    rng, now = random.Random(first), moment()
    for start in range(first, last, BATCH):
        store.send(
            [
                {"id": n, "user_id": f"user-{rng.randrange(USERS)}", "time": now}
                | {"value": rng.lognormvariate(4, 1)}
                for n in range(start, min(last, start + BATCH))
            ]
        )


def seconds_to_read(store, count):
    started = time.process_time()
    assert sum(group.received for group in store.sample().groups.values()) == count
    return time.process_time() - started


def main(folder, most):
    with closing(Store(folder)) as store:
        expose(store)
        sent = 0
        for count in (most // 100, most // 10, most):
            send(store, sent, count)
            sent = count
            taken = statistics.median(seconds_to_read(store, count) for _ in range(ROUNDS))
            print(f"{count:9,} waiting {taken:6.2f} s {1e6 * taken / count:5.1f} µs each")


if __name__ == "__main__":
    quiet_logs()
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), int(sys.argv[1]) if len(sys.argv) > 1 else 200_000)
