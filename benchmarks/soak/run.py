"""One soak, from an empty database to the list of what went wrong."""

import time
from contextlib import closing, contextmanager, suppress
from typing import NamedTuple

from benchmarks.soak.checks import CHECKS
from benchmarks.soak.faults import DATABASE_OUTAGES, FAULTS
from benchmarks.soak.traffic import flowing, prepare
from tests.support.postgres import Postgres
from tests.support.servers import Server
from tests.support.waiting import eventually

MAX_OUTAGE_SECONDS = 30
MIN_OUTAGE_SECONDS = 4  # It takes 2.5 to tell that PostgreSQL is frozen.
TIMEOUT_SECONDS = 5


class Spell(NamedTuple):
    fault: object
    began: float
    undone: float
    recovered: float
    """Every replica is ready, with nothing amiss."""


class Soak:
    def __init__(self, postgres, replicas):
        self.postgres = postgres
        self.replicas = replicas
        self.spells = []
        self.ledger = None

    def run(self, seconds, announce=lambda spell: None):
        """Every fault strikes at least once, however short the time."""
        outage = min(max(seconds / 20, MIN_OUTAGE_SECONDS), MAX_OUTAGE_SECONDS)
        self.ledger = prepare(self.replicas[0], items_to_review=min(200 + 3 * int(seconds), 10_000))
        calm, volume, timeout = outage / 5, 1, TIMEOUT_SECONDS
        if not seconds:  # A test: heavy traffic would only slow each restart, and speed is no aim.
            calm, volume, timeout = outage / 10, 0.25, 30
        with flowing(self.replicas, self.ledger, volume, timeout):
            end = time.monotonic() + seconds
            while len(self.spells) < len(FAULTS) or time.monotonic() < end:
                time.sleep(calm)
                self.spells.append(self._strike(FAULTS[len(self.spells) % len(FAULTS)], outage))
                announce(self.spells[-1])
        # The spools must empty by themselves, before a read of health would drain them.
        for replica in self.replicas:
            eventually(lambda folder=replica.data_dir: not list(folder.glob("spool/*/*")))
        self.replicas[1].stop()  # Or each of the checks' reads would wait a second for its word.

    def problems(self):
        found = [problem for check in CHECKS for problem in check(self.replicas[0], self.ledger)]
        for spell in self.spells:
            if spell.fault in DATABASE_OUTAGES:
                found += self._check_outage(spell)
        for replica in self.replicas:
            failures = replica.log("request_failed") + replica.log("thread_failed")
            found += [f"the server failed: {line}" for line in failures]
        if "deadlock detected" in self.postgres.log():
            found.append("PostgreSQL reports a deadlock")
        return found

    def attempts_in(self, spell):
        """Decisions, and other requests."""
        attempts = [
            each for each in self.ledger.attempts if spell.began <= each.began < spell.undone
        ]
        return [a for a in attempts if a.is_decision], [a for a in attempts if not a.is_decision]

    def _strike(self, fault, seconds):
        began = time.monotonic()

        def last(share=1):
            time.sleep(seconds * share)
            if fault in DATABASE_OUTAGES:
                with suppress(AssertionError):  # `problems` reports it.
                    eventually(lambda: self._has_refused_and_decided(began))

        fault(self.postgres, self.replicas, last)
        undone = time.monotonic()
        for replica in self.replicas:
            eventually(replica.is_well)
        return Spell(fault, began, undone, time.monotonic())

    def _has_refused_and_decided(self, since):
        """A busy machine takes longer to notice an outage, which must not end before that."""
        seen = {(a.is_decision, a.status) for a in self.ledger.attempts if a.began >= since}
        return {(False, 503), (True, 200)} <= seen

    def _check_outage(self, spell):
        decisions, others = self.attempts_in(spell)
        if {attempt.status for attempt in decisions} != {200}:
            yield f"{spell.fault.__name__}: decisions did not keep flowing"
        statuses = {attempt.status for attempt in others}
        if None in statuses or 503 not in statuses:
            yield f"{spell.fault.__name__}: writes got {statuses}, and should get a 503"


@contextmanager
def two_replicas(folder, hold_seconds, durable=True):
    """They start, and migrate an empty database, at the same moment."""
    with Postgres(durable) as postgres:
        url, env = postgres.create_database(), {"ASSIGN_HOLD_EVENTS_SECONDS": str(hold_seconds)}
        with (
            closing(Server(folder / "a", url, workers=2, env=env).launch()) as first,
            closing(Server(folder / "b", url, env=env).launch()) as second,
        ):
            yield Soak(postgres, [first.wait_until_ready(), second.wait_until_ready()])
