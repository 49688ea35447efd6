"""Files stored events in reservoirs, each as soon as nothing can take it out again.

A reservoir cannot give an event back, as it never kept the next in line. So two kinds wait: one
dated ahead, since a stop or a restart may come first, and one whose unit comes from a link, since
a newer link may arrive for as long as it is held. An exposure can only add, and catches up.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from assign.audit.events.attribution import Cell, links_in
from assign.audit.events.timeline import Timeline
from assign.engine.units import USER_ID
from assign.errors import Unavailable
from assign.services.config.snapshots import LiveConfig, LoadedConfig
from assign.services.ingest import attribution, reservoir_updates
from assign.services.ingest.timelines import Audited, Timelines
from assign.services.ingest.unit_links import know_units, save_links, units_in
from assign.store.config import records
from assign.store.database import Connection, Database
from assign.store.ingest import events, holds, progress, writer_lock
from assign.store.ingest.events import StoredEvent

# One transaction's share, which is all that a pause can have to wait for. The work is counted in
# events that are stored, or offered to a sampler.
WORK_PER_WRITE = 25_000
SECONDS_PER_WRITE = 0.15

_ATTEMPTS = 10
_WORK_PER_CELL = 10
_CATCH_UPS_PER_STEP = 200


class Filer:
    """One transaction's filing. No exposure or config change can commit during it."""

    def __init__(
        self, connection: Connection, config: LoadedConfig, audited: Mapping[str, Audited]
    ) -> None:
        self.connection = connection
        self.config = config
        self.audited = audited
        self.now = records.clock(connection).timestamp()
        self.units = know_units(connection, units_in(config))
        samplers = sum(len(each.samplers) for each in audited.values())
        self.step = WORK_PER_WRITE // (samplers + len(self.units)) + 1
        """So many events fit in one transaction, even if each belongs everywhere."""
        self._timelines: dict[str, dict[str, Timeline]] = defaultdict(dict)
        for key, each in audited.items():
            self._timelines[each.timeline.unit][key] = each.timeline
        self._cells: dict[Cell, list[StoredEvent]] = defaultdict(list)
        self._unfiled: Counter[str] = Counter()
        self._linked: Counter[str] = Counter()
        self._work = 0
        self._deadline = time.monotonic() + SECONDS_PER_WRITE

    @property
    def is_full(self) -> bool:
        work = self._work + _WORK_PER_CELL * len(self._cells)
        return work >= WORK_PER_WRITE or (work > 0 and time.monotonic() > self._deadline)

    def take(self, stored: Sequence[StoredEvent]) -> None:
        """Events that have just been stored."""
        for unit in self.units:
            self._file_or_queue(unit, stored)

    def catch_up(self) -> bool:
        """Files some held events for exposures that came after them. Were there any to do?"""
        awaited: list[tuple[Any, int]] = []
        rows = holds.next_catch_ups(self.connection, _CATCH_UPS_PER_STEP)
        for row in rows:
            numbers, after = holds.awaited_by(self.connection, row, WORK_PER_WRITE // 10)
            awaited += [(row, number) for number in numbers]
            if after != row.last or len(awaited) > WORK_PER_WRITE // 10 or row is rows[-1]:
                holds.advance_catch_ups(self.connection, row, after)
                break
        timelines = {key: each.timeline for key, each in self.audited.items()}
        self._add(attribution.place_awaited(self.connection, timelines, awaited), len(rows))
        return bool(rows)

    def file_due(self) -> bool:
        """Only when all exposures have caught up, or one of them would file these again."""
        rows = holds.due(self.connection, self.now, self.step)
        for unit, stored in self._dequeue(rows):
            self._file_or_queue(unit, stored)
        return bool(rows)

    def file_waiting(self, last: int) -> bool:
        """Of the events that are about to be let go, whose links are now as they will stay."""
        rows = holds.waiting_up_to(self.connection, last, self.step)
        for unit, stored in self._dequeue(rows):
            self._file(unit, stored)
            newest: dict[int, int] = {}
            for each in stored:  # A link that comes later must leave them alone.
                key = holds.unit_key(USER_ID, each.event.user_id)
                newest[key] = max(int(each.event.time), newest.get(key, 0))
            holds.mark_gone(self.connection, newest)
        return bool(rows)

    def save(self) -> None:
        first_day = self.config.first_sample_day
        cells = {cell: own for cell, own in self._cells.items() if cell[3] >= first_day}
        reservoir_updates.sample(self.connection, self.audited, cells)
        newest = dict.fromkeys(self._unfiled + self._linked, progress.NOTHING_FILED)
        for (key, *_), own in cells.items():
            newest[key] = max(newest.get(key, 0), *[each.event.time for each in own])
        rows = [
            (key, self.audited[key].config_version, time, self._unfiled[key], self._linked[key])
            for key, time in newest.items()
        ]
        progress.advance(self.connection, rows)

    def _dequeue(self, rows: Iterable[Any]) -> Iterator[tuple[str, list[StoredEvent]]]:
        by_unit = defaultdict(list)
        for number, unit in rows:
            by_unit[unit].append(number)
        for unit, numbers in by_unit.items():
            holds.remove_waiting(self.connection, unit, numbers)
            yield unit, list(events.load(self.connection, numbers).values())

    def _file_or_queue(self, unit: str, stored: Sequence[StoredEvent]) -> None:
        if unit != USER_ID:
            seen = links_in([each.event for each in stored], unit)
            save_links(self.connection, unit, self.units[unit], seen, are_from_events=True)
        timelines, ready = self._timelines[unit], []
        waiting: list[tuple[int, str, float | None]] = []
        for each in stored:
            event = each.event
            if event.experiment is not None and event.experiment not in timelines:
                continue
            needs_link = unit != USER_ID and attribution.needs_link(each, unit)
            if needs_link and event.experiment is not None:
                self._linked[event.experiment] += 1
            if event.time > self.now:
                waiting.append((each.number, unit, event.time))
            elif needs_link:
                waiting.append((each.number, unit, None))
            else:
                ready.append(each)
        holds.add_waiting(self.connection, waiting)
        self._work += len(waiting)
        self._file(unit, ready)

    def _file(self, unit: str, stored: Sequence[StoredEvent]) -> None:
        cells, by_exposure = attribution.place(self.connection, self._timelines[unit], unit, stored)
        rows = [(holds.unit_key(unit, id), e.number, int(e.event.time)) for e, id in by_exposure]
        holds.add_filed(self.connection, rows)
        self._add(cells, len(stored))
        if named := [e for e in stored if e.event.experiment is not None and e.is_counted]:
            # One that goes by exposure is not lost yet: its exposure may still arrive.
            placed = {each.number for own in cells.values() for each in own}
            placed.update(each.number for each, _ in by_exposure)
            self._unfiled.update(e.event.experiment or "" for e in named if e.number not in placed)

    def _add(self, cells: Mapping[Cell, list[StoredEvent]], work: int) -> None:
        self._work += work
        for cell, own in cells.items():
            self._cells[cell] += own
            self._work += len(own) * len(self.audited[cell[0]].samplers)


class Filing:
    """A worker's way to a `Filer`."""

    def __init__(self, database: Database, live: LiveConfig, timelines: Timelines) -> None:
        self._database = database
        self._live = live
        self._timelines = timelines

    @contextmanager
    def transaction(
        self, keys: Collection[str] | None = None, *, incidental: bool = False
    ) -> Iterator[Filer]:
        """For these experiments, or all, under the config that the store has now."""
        for _ in range(_ATTEMPTS):
            config = self._live.current
            audited = self._timelines.get(config, config.experiments if keys is None else keys)
            with self._database.write(incidental=incidental, gives_way=True) as connection:
                writer_lock.take(connection)
                if records.hold_config(connection) == config.identity:
                    filer = Filer(connection, config, audited)
                    yield filer
                    filer.save()
                    return
                connection.rollback()
            self._live.refresh()
        raise Unavailable("the config keeps changing")
