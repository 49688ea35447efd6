"""What SDK processes say about themselves, and whether they serve an experiment's current config.

A report carries totals since its process began, so one that is lost or sent twice does no harm.
"""

import threading
from collections import Counter, defaultdict
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal, get_args

import structlog
from pydantic import Field

from assign.engine import Definition
from assign.engine.meanings import KNOWN, NONE, Meanings
from assign.services.config.records import Experiment
from assign.services.config.snapshots import LiveConfig
from assign.services.fields import Count, Flag, Line, Model, Time
from assign.services.health.stale_asks import Asks
from assign.services.periodic import PeriodicTask
from assign.store.access import tokens
from assign.store.config import history, records
from assign.store.database import Connection, Database
from assign.store.health import clients

MAX_CLIENTS = 5_000
SAVE_SECONDS = 1
ANY_EXPERIMENT = ""

Drops = Annotated[
    dict[Line, Annotated[int, Field(strict=True, ge=0, le=10**12)]], Field(max_length=2_000)
]

log = structlog.get_logger()

LISTED_FOR = timedelta(days=1)
# The SDK reports at least every 30 seconds.
SILENT_AFTER = timedelta(seconds=90)
# Long enough for a poll, the report that follows it, and the saving of that report.
STALE_AFTER = timedelta(seconds=10)
MAX_LISTED = 100
MAX_HOSTS = 5

State = Literal["live", "revoked", "silent", "closed"]
_STATES: tuple[State, ...] = get_args(State)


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
        self.asks = Asks(database)
        self._database = database
        self._config = config
        self._waiting: dict[str, clients.Row] = {}
        self._lock = threading.Lock()
        self._saver = PeriodicTask("clients", SAVE_SECONDS, self._try_saving, at_stop=True)

    def start(self) -> None:
        self._saver.start()

    def stop(self) -> None:
        self._saver.stop()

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
        self.asks.save()

    def _try_saving(self) -> None:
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
            definitions = self._config.current.snapshot.definitions
            for row in news:
                exposures, events = (
                    self._added(row[column], known.get(row["id"], {}).get(column, {}), definitions)
                    for column in ("dropped_exposures", "dropped_events")
                )
                for key in exposures | events:
                    for name in (key, clients.in_phase(key, definitions[key]["phase"])):
                        clients.add_drops(connection, name, exposures[key], events[key])
            clients.put(connection, news)
            clients.keep_latest(connection, MAX_CLIENTS)

    @staticmethod
    def _added(
        now: dict[str, int], before: dict[str, int], definitions: Mapping[str, Definition]
    ) -> Counter[str]:
        """By experiment. An event that named none may have been meant for any running one."""
        added = Counter(now) - Counter(before)
        if unnamed := added[ANY_EXPERIMENT]:
            added.update({k: unnamed for k, d in definitions.items() if d["status"] == "running"})
        return Counter({key: count for key, count in added.items() if key in definitions})


def _is_news(row: clients.Row, known: clients.Row | None) -> bool:
    return known is None or bool(row["sequence"] > known["sequence"])


class SeenClient(Model):
    """The processes that agree in name, SDK version, config and state."""

    name: str
    version: str
    config_version: int | None
    """Null where the client holds no config."""
    stale: bool
    """It has not closed, and lacks a change to this experiment or holds another store's config."""
    too_old: bool
    """It has not closed, and its release cannot decide this experiment: users get the default."""
    state: State
    """A silent process was killed, or cannot reach the server. One whose token is revoked goes on
    deciding from its last config for as long as it runs, and nothing that it sends is taken."""
    processes: int
    hosts: list[str]
    """A few of them."""
    last_seen: Time
    dropped_exposures: int
    dropped_events: int


class ClientsSeen(Model):
    clients: list[SeenClient]
    """Those of the last day: live ones first, and among them the stale ones."""
    dropped_exposures: int
    """By all SDK processes, over the experiment's life."""
    dropped_events: int


class KnownVersion(Model):
    store_id: str
    known: bool
    """Whether the store's history holds this config version."""


def known_version(database: Database, config_version: int) -> KnownVersion:
    with database.read() as connection:
        known = history.has_version(connection, config_version)
        return KnownVersion(store_id=records.state(connection).store_id, known=known)


def clients_seen(
    database: Database, experiment: str, now: datetime | None = None, needed: Meanings = NONE
) -> ClientsSeen:
    """`needed` are the meanings that the experiment uses."""
    now = now or datetime.now(UTC)
    with database.read() as connection:
        store_id = records.state(connection).store_id
        rows = clients.seen_since(connection, now - LISTED_FOR)
        due = history.version_at(
            connection, now - STALE_AFTER, kind=Experiment.kind, key=experiment
        )
        exposures, events = clients.drops(connection, experiment)
        revoked = {t["id"]: t["revoked_at"] for t in tokens.every(connection) if t["revoked_at"]}
        held = {row["config_version"] for row in rows if not row["closed"]} - {None}
        current = {(store_id, v) for v in held if v >= due and history.has_version(connection, v)}

    alike: defaultdict[tuple[object, ...], list[clients.Row]] = defaultdict(list)
    for row in rows:
        holds = row["store_id"], row["config_version"]
        is_silent = now - row["last_seen"] > SILENT_AFTER
        row["state"] = "closed" if row["closed"] else "silent" if is_silent else "live"
        revoked_at = revoked.get(row["token_id"])
        # One that had fallen silent before is not known to have been running.
        if revoked_at and not row["closed"] and revoked_at - row["last_seen"] <= SILENT_AFTER:
            row["state"] = "revoked"
        release, *known = spelling = row["version"].split("+")
        row["version"], row["too_old"] = release, not (row["closed"] or needed.issubset(known))
        row["stale"] = not row["closed"] and holds not in current
        alike[row["name"], *spelling, holds, row["state"]].append(row)
    listed = [_summary(processes, experiment) for processes in alike.values()]
    listed.sort(key=lambda client: (_STATES.index(client.state), not client.stale))
    return ClientsSeen(
        clients=listed[:MAX_LISTED], dropped_exposures=exposures, dropped_events=events
    )


def meanings_of_live_clients(connection: Connection) -> Meanings:
    """Those that every one of them can decide by."""
    versions = clients.versions_since(connection, datetime.now(UTC) - SILENT_AFTER)
    return KNOWN.intersection(*(version.split("+")[1:] for version in versions))


def _summary(processes: list[clients.Row], experiment: str) -> SeenClient:
    shared = ("name", "version", "config_version", "stale", "too_old", "state", "last_seen")
    return SeenClient(
        **{column: processes[0][column] for column in shared},
        processes=len(processes),
        hosts=sorted({row["host"] for row in processes})[:MAX_HOSTS],
        dropped_exposures=sum(row["dropped_exposures"].get(experiment, 0) for row in processes),
        dropped_events=sum(
            row["dropped_events"].get(key, 0)
            for row in processes
            for key in (experiment, ANY_EXPERIMENT)
        ),
    )
