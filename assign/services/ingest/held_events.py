"""A worker's background work on held events: filing those that waited, and letting go of old ones.

Every worker does it. Each step is a short transaction that any of them can take next.
"""

import math
import time
from collections.abc import Callable
from functools import partial

from assign.services.config.snapshots import LiveConfig
from assign.services.ingest.filing import Filer, Filing
from assign.services.ingest.unit_links import thin_out_links, units_in
from assign.services.periodic import PeriodicTask
from assign.store.config import records
from assign.store.database import Connection, Database
from assign.store.ingest import events, held_keys, holds, links, writer_lock
from assign.store.samples import reservoirs

FILE_SECONDS = 1
SWEEP_SECONDS = 60
EVENTS_PER_WRITE = 10_000
RESERVOIRS_PER_READ = 50
KEYS_PER_WRITE = 20_000


class Holder:
    def __init__(self, database: Database, live: LiveConfig, filing: Filing, seconds: int) -> None:
        self.seconds = seconds
        self._database = database
        self._live = live
        self._filing = filing
        self._filer = PeriodicTask("event_filing", FILE_SECONDS, self.let_go)
        self._sweeper = PeriodicTask("event_sweep", min(seconds, SWEEP_SECONDS), self.sweep)

    def start(self) -> None:
        self._filer.start()
        self._sweeper.start()

    def stop(self) -> None:
        self._sweeper.stopping.set()
        self._filer.stop()
        self._sweeper.stop()

    def catch_up(self, seconds: float) -> None:
        """Files what is due, for about this long. Readers then have less to work out."""
        deadline = time.monotonic() + seconds
        self._work(math.inf, lambda: time.monotonic() > deadline)

    def let_go(self) -> None:
        """Files what is due, and ends the hold of the events that have been held long enough."""
        self._work(self.seconds, self._filer.stopping.is_set)

    def sweep(self) -> None:
        """Deletes the events that were let go and are in no reservoir, and the surplus links."""
        with self._database.read() as connection:
            numbers = events.numbers(connection)
            held_until = records.clock(connection).timestamp() - self.seconds
            has_links = bool(links.arrived_by(connection, held_until, 1))
        if numbers.swept < numbers.let_go:
            if not (self._sweep_keys(numbers.let_go) and self._sweep_events(numbers)):
                return
            self._write(lambda connection: events.advance(connection, swept=numbers.let_go))
        while has_links and not self._sweeper.stopping.is_set():
            has_links = self._write(lambda each: thin_out_links(each, held_until))

    def _work(self, hold_seconds: float, should_stop: Callable[[], bool]) -> None:
        while not should_stop() and self._has_work(hold_seconds):
            with self._filing.transaction(incidental=True) as filer:
                while not filer.is_full and (filer.catch_up() or filer.file_due()):
                    pass
                if not filer.is_full:
                    _let_go(filer, hold_seconds)
            if self._is_abreast(hold_seconds):
                return

    def _is_abreast(self, hold_seconds: float) -> bool:
        """Under steady traffic something is always due, and it can wait for the next round."""
        return not self._has_work(hold_seconds, slack=FILE_SECONDS)

    def _has_work(self, hold_seconds: float, slack: float = 0) -> bool:
        with self._database.read() as connection:
            now, numbers = records.clock(connection).timestamp() - slack, events.numbers(connection)
            return numbers.let_go < numbers.last and bool(
                units_in(self._live.current) - links.units(connection).keys()
                or holds.next_catch_ups(connection, 1)
                or holds.due(connection, now, 1)
                or events.last_due(connection, numbers.let_go, now - hold_seconds, 1)
            )

    def _sweep_keys(self, let_go: int) -> bool:
        """Is it done?"""
        for table in (held_keys.ids, held_keys.units):
            after = held_keys.START
            while after != held_keys.END:
                if self._sweeper.stopping.is_set():
                    return False
                with self._database.read() as connection:
                    end = held_keys.page_end(connection, table, after, KEYS_PER_WRITE)
                self._write(partial(holds.sweep, table=table, after=after, end=end, let_go=let_go))
                after = end
        return True

    def _sweep_events(self, numbers: events.Numbers) -> bool:
        """Only the held events of a day can have pushed others out of that day's reservoirs."""
        days: set[int] = set()
        for after in range(numbers.swept, numbers.let_go, EVENTS_PER_WRITE):
            with self._database.read() as connection:
                days |= events.days(
                    connection, after, min(after + EVENTS_PER_WRITE, numbers.let_go)
                )
        return all(self._sweep_day(day, numbers.let_go) for day in days)

    def _sweep_day(self, day: int, let_go: int) -> bool:
        """It needs no lock to look: an event that was let go can gain no reference. Is it done?"""
        with self._database.read() as connection:
            ids = reservoirs.ids_of_day(connection, day)
        kept: set[int] = set()
        for start in range(0, len(ids), RESERVOIRS_PER_READ):
            with self._database.read() as connection:
                found = reservoirs.references(connection, ids[start : start + RESERVOIRS_PER_READ])
            kept.update([each.number for each in found])
        page = [0]
        while not self._sweeper.stopping.is_set():
            with self._database.read() as connection:
                page = events.of_day(connection, day, page[-1], let_go, EVENTS_PER_WRITE)
            if surplus := [number for number in page if number not in kept]:
                self._write(partial(events.remove, wanted=surplus))
            if len(page) < EVENTS_PER_WRITE:
                return True
        return False

    def _write(self, work: Callable[[Connection], object]) -> bool:
        with self._database.write(gives_way=True, removes=True) as connection:
            writer_lock.take(connection)
            return bool(work(connection))


def _let_go(filer: Filer, hold_seconds: float) -> None:
    connection = filer.connection
    after = events.numbers(connection).let_go
    last = events.last_due(connection, after, filer.now - hold_seconds, EVENTS_PER_WRITE)
    if last is None:
        return
    while not filer.is_full and filer.file_waiting(last):
        pass
    if unfiled := holds.waiting_up_to(connection, last, 1):
        last = unfiled[0].number - 1
    # For a unit that no experiment has yet.
    newest: dict[str, int] = {}
    for event in sorted(events.with_attributes(connection, after, last), key=lambda e: e.time):
        newest |= dict.fromkeys(event.attributes or (), int(event.time))
    holds.mark_gone(connection, {holds.attribute_key(name): at for name, at in newest.items()})
    events.advance(connection, let_go=last)
