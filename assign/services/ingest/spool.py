"""Exposures of the decisions that this process answers.

Each is appended to a local file before the answer, and a background thread moves them to the
database. Storing one twice changes nothing, so any process may read any file at any time.
"""

import io
import math
import os
import threading
import time
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from operator import attrgetter
from pathlib import Path

import structlog

from assign.engine import Attributes, Decision, Definition
from assign.errors import Unavailable
from assign.services.config import catalog
from assign.services.config.records import Experiment
from assign.services.config.snapshots import LiveConfig
from assign.services.ingest import spool_files
from assign.services.ingest.first_exposures import Sighting, save_sightings
from assign.services.ingest.spool_files import lines_of, member_line, parse_lines, set_aside
from assign.services.periodic import PeriodicTask
from assign.store.config import history, records
from assign.store.database import Connection, Database
from assign.store.ingest.exposures import HOLDOUT_PREFIX
from assign.store.ingest.spools import DataError

DRAIN_SECONDS = 1
SYNC_SECONDS = 1
FLUSH_WAIT_SECONDS = 5
MAX_HELD_BYTES = 8 << 20

log = structlog.get_logger()


class ExposureSpool:
    def __init__(self, database: Database, live: LiveConfig, data_dir: Path) -> None:
        self.dropped = 0
        """Exposures that neither the disk nor the database had room for."""
        self.held_bytes = 0
        """Waiting in memory, as the disk refused them."""
        self.set_aside = 0
        """Lines that could not be stored as exposures."""
        self.is_disk_failing = False
        self.is_stuck = False
        """Draining fails, and not because the database is away."""
        self._database = database
        self._live = live
        self._root = data_dir.resolve() / "spool"
        self._writing = threading.Lock()
        self._unwritten: deque[bytes] = deque()
        self._file: int | None = None
        self._file_store = ""
        # What the disk refused, with the store that it is for.
        self._held: deque[tuple[str, bytes]] = deque()
        self._draining = threading.Lock()
        self._offsets: dict[Path, int] = {}
        self._drainer = PeriodicTask(
            "spool_drain",
            DRAIN_SECONDS,
            self._drain_finished,
            at_stop=True,
            stop_seconds=FLUSH_WAIT_SECONDS,
        )
        self._drained_at = -math.inf
        # Apart from the drainer, which can wait long for the database.
        self._syncer = PeriodicTask(
            "spool_sync", SYNC_SECONDS, self._sync_if_behind, stop_seconds=0
        )

    def start(self) -> None:
        self._drainer.start()
        self._syncer.start()

    def stop(self) -> None:
        self._syncer.stop()
        self._drainer.stop()
        self._sync()
        if lost := sum(data.count(b"\n") for _, data in self._held_so_far()):
            log.error("exposures_lost", exposures=lost)

    def record(
        self,
        definition: Definition,
        decision: Decision,
        user_id: str,
        attributes: Attributes,
        now: float,
    ) -> None:
        """Never raises or waits on the database."""
        if lines := lines_of(definition, decision, user_id, attributes, now):
            self._unwritten.append(lines)
            self._write()

    def record_member(
        self,
        definition: Definition,
        decision: Decision,
        user_id: str,
        attributes: Attributes,
        now: float,
    ) -> None:
        """Of the experiment's holdout, with no exposure."""
        if line := member_line(definition, decision, user_id, attributes, now):
            self._unwritten.append(line)
            self._write()

    def record_many(
        self,
        definition: Definition,
        decisions: Iterable[Decision],
        users: Iterable[tuple[str, Attributes]],
        now: float,
    ) -> None:
        decided = zip(decisions, users, strict=True)
        self._unwritten.append(
            b"".join([lines_of(definition, decision, *user, now) for decision, user in decided])
        )
        self._write()

    def flush(self, seconds: float = math.inf) -> bool:
        """Stores what any worker on this host has answered. Was that done in time?"""
        deadline = time.monotonic() + seconds
        if not self._draining.acquire(
            timeout=FLUSH_WAIT_SECONDS if math.isinf(seconds) else seconds
        ):
            return False
        try:
            self._drain(unfinished_too=True, deadline=deadline)
        except (Unavailable, OSError):
            return False
        finally:
            self._draining.release()
        return True

    def finish_file(self) -> None:
        """So that the next drain deletes this worker's file. A later exposure begins another."""
        with self._writing:
            self._finish_file()

    def files(self) -> list[Path]:
        """Of all this host's workers."""
        return spool_files.files_in(self._root / self._live.current.identity[0])

    @property
    def disk_bytes(self) -> int:
        total = 0
        for path in self.files():
            with suppress(FileNotFoundError):
                total += path.stat().st_size
        return total

    def _write(self) -> None:
        store_id, unwritten = self._live.current.identity[0], self._unwritten
        with self._writing:
            data = b"".join([unwritten.popleft() for _ in range(len(unwritten))])
            if not data:
                return
            if not self.is_disk_failing:
                try:
                    if self._file is None or self._file_store != store_id:
                        self._finish_file()
                        _, self._file = spool_files.create(self._root / store_id)
                        self._file_store = store_id
                    if os.write(self._file, data) == len(data):
                        return
                except OSError:
                    pass
                self._finish_file()  # Nothing may follow a torn line.
                self.is_disk_failing = True
            if self.held_bytes + len(data) > MAX_HELD_BYTES:
                self.dropped += data.count(b"\n")
            else:
                self._held.append((store_id, data))
                self.held_bytes += len(data)

    def _finish_file(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            with suppress(OSError):
                os.close(file)

    def _drain_finished(self) -> None:
        with self._writing:
            # An outage fills one file, not one a second.
            if self._drainer.stopping.is_set() or not self._drainer.is_failing:
                self._finish_file()
        if self.is_disk_failing or self.held_bytes:
            self._try_disk_again()
        try:
            with self._draining:
                self._drain(unfinished_too=False)
        except Exception as error:
            self.is_stuck = not isinstance(error, Unavailable)
            raise
        self.is_stuck, self._drained_at = False, time.monotonic()

    def _sync_if_behind(self) -> None:
        # Not while it drains well: a sync can hold up the appends that decisions wait for.
        if time.monotonic() - self._drained_at > 1.5 * DRAIN_SECONDS:
            self._sync()

    def _sync(self) -> None:
        spool_files.sync(self._root / self._live.current.identity[0])

    def _try_disk_again(self) -> None:
        """Even with no traffic, as a replica that is not ready gets none."""
        store_id = self._live.current.identity[0]
        with self._draining:
            held = self._held_so_far()
            try:
                spool_files.write_whole(self._root / store_id, _lines_for(store_id, held))
            except OSError as error:
                log.error("spool_not_writable", error=str(error), dropped=self.dropped)
                return
            self.is_disk_failing = False
            self._release(held)
        log.info("spool_writable")

    def _held_so_far(self) -> list[tuple[str, bytes]]:
        with self._writing:
            return list(self._held)

    def _release(self, held: list[tuple[str, bytes]]) -> None:
        with self._writing:
            self.held_bytes -= sum(len(self._held.popleft()[1]) for _ in held)

    def _drain(self, *, unfinished_too: bool, deadline: float = math.inf) -> None:
        store_id = self._live.current.identity[0]
        if held := self._held_so_far():
            self._save(store_id, _lines_for(store_id, held))
            self._release(held)
        paths = spool_files.files_in(self._root / store_id)
        self._offsets = {path: self._offsets.get(path, 0) for path in paths}
        unreadable = None
        for path in paths:
            try:
                with suppress(FileNotFoundError):
                    self._drain_file(store_id, path, unfinished_too, deadline)
            except TimeoutError:
                raise
            except OSError as error:  # The other files need not wait for it.
                unreadable = error
        if unreadable:
            raise unreadable

    def _drain_file(self, store_id: str, path: Path, unfinished_too: bool, deadline: float) -> None:
        with path.open("rb") as file:
            is_finished = spool_files.try_lock(file.fileno())
            if is_finished or unfinished_too:
                for chunk in spool_files.whole_lines(file, self._offsets[path]):
                    if time.monotonic() > deadline:
                        raise TimeoutError
                    self._save(store_id, chunk)
                    self._offsets[path] += len(chunk)
            if is_finished:
                path.unlink()

    def _save(self, store_id: str, lines: bytes) -> None:
        """Where their content is at fault, it halves them until it has found the bad ones."""
        try:
            # A power cut can leave a run of zeros in front of a good line.
            sightings = parse_lines(lines.lstrip(b"\0") if b"[" in lines else lines)
            with self._transaction(store_id) as connection:
                save_sightings(connection, _without_lost_phases(connection, sightings))
        except (ValueError, DataError) as error:
            parts = io.BytesIO(lines).readlines()
            if middle := len(parts) // 2:
                self._save(store_id, b"".join(parts[:middle]))
                self._save(store_id, b"".join(parts[middle:]))
                return
            # The error's own words may hold the user's id.
            cause = "refused by the database" if isinstance(error, DataError) else "damaged"
            with self._transaction(store_id) as connection:
                is_new = set_aside(connection, lines, cause)
            self.set_aside += is_new

    @contextmanager
    def _transaction(self, store_id: str) -> Iterator[Connection]:
        with self._database.write(incidental=True, gives_way=True) as connection:
            if records.state(connection).store_id != store_id:
                raise Unavailable("the database now holds another store")
            yield connection


def _lines_for(store_id: str, held: list[tuple[str, bytes]]) -> bytes:
    return b"".join(data for store, data in held if store == store_id)


def _without_lost_phases(connection: Connection, sightings: list[Sighting]) -> list[Sighting]:
    """They would be counted in the next phase, or experiment, to take that number or key."""
    versions = {each.config_version or 0 for each in sightings}
    lost = {version for version in versions if not history.has_version(connection, version)}
    if not lost:
        return sightings
    source = attrgetter("experiment", "phase", "config_version")
    dropped = set()
    for (key, phase, version), users in Counter(map(source, sightings)).items():
        # A holdout's members are stored under its salt, which no later one can have.
        if version not in lost or key.startswith(HOLDOUT_PREFIX):
            continue
        experiment = catalog.find(connection, Experiment, key)
        own = experiment.phases[phase - 1 : phase] if experiment else []
        # A version is a time in milliseconds. A phase that is older was in the backup.
        if not (own and own[0].started_at.timestamp() * 1000 < version):
            dropped.add((key, phase, version))
            log.warning("exposures_of_lost_phase", experiment=key, phase=phase, users=users)
    return [each for each in sightings if source(each) not in dropped]
