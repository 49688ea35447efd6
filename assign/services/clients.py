"""Which SDK processes are out there, and whether they serve an experiment's current config."""

from collections import defaultdict
from datetime import UTC, datetime, timedelta
from typing import Literal

from assign.engine.meanings import KNOWN, NONE, Meanings
from assign.services.client_reports import ANY_EXPERIMENT
from assign.services.fields import Model, Time
from assign.services.records import Experiment
from assign.store import clients, config, history, tokens
from assign.store.database import Connection, Database

LISTED_FOR = timedelta(days=1)
# The SDK reports at least every 30 seconds.
SILENT_AFTER = timedelta(seconds=90)
# Long enough for a poll, the report that follows it, and the saving of that report.
STALE_AFTER = timedelta(seconds=10)
MAX_LISTED = 100
MAX_HOSTS = 5

State = Literal["live", "revoked", "silent", "closed"]
_STATES: tuple[State, ...] = ("live", "revoked", "silent", "closed")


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
        return KnownVersion(store_id=config.state(connection).store_id, known=known)


def clients_seen(
    database: Database, experiment: str, now: datetime | None = None, needed: Meanings = NONE
) -> ClientsSeen:
    """`needed` are the meanings that the experiment uses."""
    now = now or datetime.now(UTC)
    with database.read() as connection:
        store_id = config.state(connection).store_id
        rows = clients.seen_since(connection, now - LISTED_FOR)
        due = clients.version_due(connection, Experiment.kind, experiment, now - STALE_AFTER)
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
