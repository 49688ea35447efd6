"""Whether the store holds every exposure that any replica has answered.

A reader can drain only its own host's spool. So on PostgreSQL each worker tells the store, once a
second, up to what time its data folder's exposures are stored.
"""

import os
import secrets
import socket
import tempfile
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from assign.audit.events.event import EPOCH
from assign.services.fields import Model, Time
from assign.services.ingest.spool import ExposureSpool
from assign.services.periodic import PeriodicTask
from assign.store.database import Database
from assign.store.ingest import spools

REPORT_SECONDS = 1
POLL_SECONDS = 0.1
# A replica that keeps up is never further behind than this.
USUAL_DELAY = timedelta(seconds=5)
# It may be gone for good, so nothing waits for it after this. It is still named.
SILENT_AFTER = timedelta(seconds=30)
NAMED_FOR = timedelta(days=1)

_MAX_CHECKPOINTS = 600


class SilentReplica(Model):
    """It was killed or cut off. What it answered last may still be in its data folder."""

    host: str
    last_seen: Time


class Completeness(Model):
    behind: bool
    """Exposures that were answered before this request may still be waiting to be stored."""
    silent_replicas: list[SilentReplica]


class Backlog:
    def __init__(
        self,
        database: Database,
        spool: ExposureSpool,
        data_dir: Path,
        is_any_in_memory: Callable[[], bool],
    ) -> None:
        self._database = database
        self._spool = spool
        self._id_file = data_dir / "spool" / "replica-id"
        self._is_any_in_memory = is_any_in_memory
        # At each of these times, the files that had yet to be stored.
        self._checkpoints: deque[tuple[datetime, set[Path]]] = deque()
        self._reporter = PeriodicTask(
            "spool_progress", REPORT_SECONDS, self._report, at_start=True, at_stop=True
        )

    def start(self) -> None:
        if not self._database.is_sqlite:
            self._reporter.start()

    def stop(self) -> None:
        """Call it once the spool has stopped."""
        self._reporter.stop()

    def catch_up(self, seconds: float) -> Completeness:
        """Waits about this long for what every replica has answered until now."""
        deadline = time.monotonic() + seconds
        asked_at = self._clock()
        is_flushed = self._flush(seconds)
        while True:
            others, is_worth_waiting = self._of_other_replicas(asked_at)
            if not is_worth_waiting or time.monotonic() > deadline:
                return others if is_flushed else others.model_copy(update={"behind": True})
            time.sleep(POLL_SECONDS)

    def glance(self, seconds: float) -> Completeness:
        """Waits only for this host, and allows the others their usual few seconds."""
        is_flushed = self._flush(seconds)
        others, _ = self._of_other_replicas(self._clock() - USUAL_DELAY)
        return others if is_flushed else others.model_copy(update={"behind": True})

    def _flush(self, seconds: float) -> bool:
        return self._spool.flush(seconds) and not self._is_any_in_memory()

    def _clock(self) -> datetime:
        if self._database.is_sqlite:
            return datetime.now(UTC)
        with self._database.read() as connection:
            return spools.clock(connection)

    def _of_other_replicas(self, until: datetime) -> tuple[Completeness, bool]:
        """Also whether one that is behind is at work on it."""
        if self._database.is_sqlite:
            return Completeness(behind=False, silent_replicas=[]), False
        own = self._id()
        with self._database.read() as connection:
            now = spools.clock(connection)
            rows = [r for r in spools.reported_since(connection, now - NAMED_FOR) if r.id != own]
        silences = [(row, now - row.reported_at) for row in rows if row.stored_until < until]
        completeness = Completeness(
            behind=any(silence <= SILENT_AFTER for _, silence in silences),
            silent_replicas=[
                SilentReplica(host=row.host, last_seen=row.reported_at)
                for row, silence in silences
                if silence > SILENT_AFTER
            ],
        )
        return completeness, any(silence <= USUAL_DELAY for _, silence in silences)

    def _report(self) -> None:
        """While this fails, other replicas see the silence."""
        id, checkpoints, stored_until = self._id() or self._new_id(), self._checkpoints, EPOCH
        with self._database.write() as connection:
            now, is_all_on_disk = spools.clock(connection), not self._is_any_in_memory()
            waiting = set(self._spool.files())
            if is_all_on_disk and len(checkpoints) < _MAX_CHECKPOINTS:
                checkpoints.append((now, waiting))
            while checkpoints and checkpoints[0][1].isdisjoint(waiting):
                stored_until, _ = checkpoints.popleft()
            if self._reporter.stopping.is_set() and not waiting:
                spools.forget(connection, id)
            else:
                host = socket.gethostname()
                spools.report(
                    connection, id=id, host=host, stored_until=stored_until, reported_at=now
                )

    def _id(self) -> str | None:
        """The data folder's, which outlives host names and processes as its spool does."""
        with suppress(FileNotFoundError):
            return self._id_file.read_text()
        return None

    def _new_id(self) -> str:
        for folder in (self._id_file.parent.parent, self._id_file.parent):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=self._id_file.parent) as file:
            file.write(secrets.token_hex(8))
            file.flush()
            with suppress(FileExistsError):  # Another worker was first.
                os.link(file.name, self._id_file)
        return self._id_file.read_text()
