"""Which SDK processes are out there, and whether they serve an experiment's current config."""

from collections import defaultdict
from datetime import UTC, datetime, timedelta
from typing import Literal

from assign.services.client_reports import ANY_EXPERIMENT
from assign.services.fields import Model, Time
from assign.services.records import Experiment
from assign.store import clients, config, history
from assign.store.database import Database

LISTED_FOR = timedelta(days=1)
# The SDK reports at least every 30 seconds.
SILENT_AFTER = timedelta(seconds=90)
# Long enough for a poll, the report that follows it, and the saving of that report.
STALE_AFTER = timedelta(seconds=10)
MAX_LISTED = 100
MAX_HOSTS = 5

State = Literal["live", "silent", "closed"]
_STATES: tuple[State, ...] = ("live", "silent", "closed")


class SeenClient(Model):
    """The processes that agree in name, SDK version, config and state."""

    name: str
    version: str
    config_version: int | None
    """Null where the client holds no config."""
    stale: bool
    """It has not closed, and lacks a change to this experiment or holds another store's config."""
    state: State
    """A silent process was killed, or cannot reach the server."""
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
        return KnownVersion(store_id=config.state(connection).store_id, known=known)


def clients_seen(database: Database, experiment: str, now: datetime | None = None) -> ClientsSeen:
    now = now or datetime.now(UTC)
    with database.read() as connection:
        store_id = config.state(connection).store_id
        rows = clients.seen_since(connection, now - LISTED_FOR)
        due = clients.version_due(connection, Experiment.kind, experiment, now - STALE_AFTER)
        exposures, events = clients.drops(connection, experiment)
        held = {row["config_version"] for row in rows if not row["closed"]} - {None}
        current = {(store_id, v) for v in held if v >= due and history.has_version(connection, v)}

    alike: defaultdict[tuple[object, ...], list[clients.Row]] = defaultdict(list)
    for row in rows:
        holds = row["store_id"], row["config_version"]
        is_silent = now - row["last_seen"] > SILENT_AFTER
        row["state"] = "closed" if row["closed"] else "silent" if is_silent else "live"
        row["stale"] = not row["closed"] and holds not in current
        alike[row["name"], row["version"], holds, row["state"]].append(row)
    listed = [_summary(processes, experiment) for processes in alike.values()]
    listed.sort(key=lambda client: (_STATES.index(client.state), not client.stale))
    return ClientsSeen(
        clients=listed[:MAX_LISTED], dropped_exposures=exposures, dropped_events=events
    )


def _summary(processes: list[clients.Row], experiment: str) -> SeenClient:
    shared = ("name", "version", "config_version", "stale", "state", "last_seen")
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
