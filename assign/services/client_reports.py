"""Takes in what SDK processes say about themselves.

A report carries totals since its process began, so one that is lost or sent twice does no harm.
"""

import threading
from collections import Counter
from datetime import UTC, datetime
from typing import Annotated

import structlog
from pydantic import Field

from assign.services.fields import Count, Flag, Line, Model
from assign.services.snapshots import LiveConfig
from assign.store import clients
from assign.store.database import Database

MAX_CLIENTS = 5_000
SAVE_SECONDS = 1
ANY_EXPERIMENT = ""

Drops = Annotated[
    dict[Line, Annotated[int, Field(strict=True, ge=0, le=10**12)]], Field(max_length=2_000)
]

log = structlog.get_logger()


class ClientReport(Model):
    id: Line
    """Random, and new in each process."""
    sequence: Count
    """Grows with each report of the process."""
    name: Line
    host: Line
    version: Line
    """The release, then each meaning that it can decide by, as in `0.2.0+dates+user_id`."""
    store_id: Line | None = None
    config_version: Count | None = None
    closed: Flag = False
    dropped_exposures: Drops = Field(default_factory=dict)
    """By experiment, since the process began."""
    dropped_events: Drops = Field(default_factory=dict)
    """Likewise. Events that named no experiment are under the empty key."""


class ClientRegister:
    """Routine reports wait in memory, so that a fleet costs one write a second."""

    def __init__(self, database: Database, config: LiveConfig) -> None:
        self._database = database
        self._config = config
        self._waiting: dict[str, clients.Row] = {}
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._saver = threading.Thread(target=self._keep_saving, name="clients", daemon=True)

    def start(self) -> None:
        self._saver.start()

    def stop(self) -> None:
        self._stopping.set()
        self._saver.join(timeout=2)

    def note(self, report: ClientReport, token_id: str | None = None) -> None:
        row = report.model_dump() | {"last_seen": datetime.now(UTC), "token_id": token_id}
        if report.dropped_exposures or report.dropped_events:
            self._save([row])  # This may be a process's last word, so it is stored before the ack.
            return
        with self._lock:
            if _is_news(row, self._waiting.get(report.id)):
                self._waiting[report.id] = row
            if len(self._waiting) > MAX_CLIENTS:
                del self._waiting[next(iter(self._waiting))]

    def save_waiting(self) -> None:
        with self._lock:
            rows, self._waiting = list(self._waiting.values()), {}
        if rows:
            self._save(rows)

    def _keep_saving(self) -> None:
        stopping = False
        while not stopping:
            stopping = self._stopping.wait(SAVE_SECONDS)
            try:
                self.save_waiting()
            except Exception as error:  # Live clients report again.
                log.warning("client_reports_not_saved", error=str(error))

    def _save(self, rows: list[clients.Row]) -> None:
        with self._database.write() as connection:
            clients.lock(connection)
            known = clients.by_id(connection, [row["id"] for row in rows])
            news = [row for row in rows if _is_news(row, known.get(row["id"]))]
            if not news:
                return
            for row in news:
                exposures, events = (
                    self._added(row[column], known.get(row["id"], {}).get(column, {}))
                    for column in ("dropped_exposures", "dropped_events")
                )
                for key in exposures | events:
                    clients.add_drops(connection, key, exposures[key], events[key])
            clients.put(connection, news)
            clients.keep_latest(connection, MAX_CLIENTS)

    def _added(self, now: dict[str, int], before: dict[str, int]) -> Counter[str]:
        """By experiment. An event that named none may have been meant for any running one."""
        added = Counter(now) - Counter(before)
        definitions = self._config.current.snapshot.definitions
        if unnamed := added[ANY_EXPERIMENT]:
            added.update({k: unnamed for k, d in definitions.items() if d["status"] == "running"})
        return Counter({key: count for key, count in added.items() if key in definitions})


def _is_news(row: clients.Row, known: clients.Row | None) -> bool:
    return known is None or bool(row["sequence"] > known["sequence"])
