"""The config that a worker holds in memory, so that no decision waits on the database."""

import json
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import structlog

from assign.engine import ConfigDocument, Snapshot
from assign.engine.definition import CONFIG_FORMAT, Definition
from assign.errors import Unavailable
from assign.services.access.tokens import Token, tokens_by_hash
from assign.services.config.catalog import Unreadable, all_stored, parse, store_settings
from assign.services.config.records import Experiment, Metric, StoreSettings
from assign.services.data.store_notices import (
    Served,
    ServedFile,
    StoreNotice,
    moved_notice,
    replacement,
)
from assign.services.periodic import PeriodicTask
from assign.store.config import history, records
from assign.store.data import retention, sqlite_files
from assign.store.database import Connection, Database

POLL_SECONDS = 0.1

log = structlog.get_logger()


@dataclass(frozen=True)
class LoadedConfig:
    """One version of everything. It is replaced whole and never changed."""

    snapshot: Snapshot
    experiments: dict[str, Experiment]
    """By key, in key order."""
    unreadable: dict[str, Unreadable]
    """The experiments that are left out of `experiments`. They decide `unsupported`."""
    metrics: dict[str, Metric]
    """By key, in key order. They are no part of the snapshot."""
    unreadable_metrics: dict[str, Unreadable]
    tokens: dict[str, Token]
    """The active ones, by hash."""
    settings: StoreSettings
    first_sample_day: int
    """Counted from 1970. Retention has closed the days before it."""
    first_exposure_day: int
    """The same for exposures, and for the events that metrics read."""
    lineage: int
    """Rises when the store is replaced. Nothing cached under another one may be used."""
    is_moved: bool

    @property
    def identity(self) -> tuple[str, int]:
        return self.snapshot.document["store_id"], self.snapshot.config_version

    @cached_property
    def metric_events(self) -> frozenset[str]:
        """The names of the events that metrics read. An unreadable metric's is among them."""
        names = [metric.event for metric in self.metrics.values()]
        names += [each.document.get("event") for each in self.unreadable_metrics.values()]
        return frozenset(name for name in names if isinstance(name, str))

    @cached_property
    def config_json(self) -> bytes:
        return json.dumps(self.snapshot.document, separators=(",", ":")).encode()


def load_config(database: Database) -> ConfigDocument:
    with database.read() as connection:
        return _load(connection).snapshot.document


class LiveConfig:
    """Follows the store from a background thread, and keeps the last config through an outage."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._follower = PeriodicTask("config_refresh", POLL_SECONDS, self._check, stop_seconds=1)
        self._notice: StoreNotice | None = None
        self._served: ServedFile | None = None
        self._file = sqlite_files.file_number(database)
        with database.read() as connection:
            self.current = _load(connection)
        self._checked_at = time.monotonic()
        # Whoever made a change through this process sees it in their next request.
        database.config_listeners.append(self.refresh)

    @property
    def age_seconds(self) -> float:
        """Since the store last confirmed that `current` is current."""
        return time.monotonic() - self._checked_at

    @property
    def notice(self) -> StoreNotice | None:
        """That the store was lately replaced or restored, or has been moved away."""
        notice = self._notice
        return None if notice is None or notice.has_lapsed else notice

    def start(self, data_dir: Path | None = None) -> None:
        """With a data folder, it also holds the store against what was last served from there."""
        if data_dir:
            self._served = ServedFile(data_dir)
            # The file comes first, so no other worker can have put a later version there.
            last, notice = self._served.read(), None
            if last:
                with self._database.read() as connection:
                    notice = replacement(connection, last.store_id, last.config_version)
            self._take(self.current, notice or (last.notice if last else None))
        self.refresh()  # Building a worker takes a while, and it must not begin out of date.
        self._follower.start()

    def stop(self) -> None:
        self._follower.stop()

    def refresh(self) -> None:
        """Never raises: a failure is logged, and the last config stays."""
        self._follower.run()

    def _check(self) -> None:
        self._load_changes()
        self._checked_at = time.monotonic()

    def _load_changes(self) -> None:
        if (file := sqlite_files.file_number(self._database)) not in (None, self._file):
            self._database.close()  # Its connections would go on reading the file that is gone.
            self._file = file
        known = self.current
        with self._database.read() as connection:
            state = records.state(connection)
            if known.identity == (state.store_id, state.config_version):
                return
            if notice := replacement(connection, *known.identity):
                loaded = _load(connection, lineage=known.lineage + 1)
            else:
                loaded = _load(connection, known, known.lineage)
            now = records.clock(connection)
            is_misdated = not notice and history.is_ahead(connection, state.changed_at, now)
        if is_misdated:  # This worker saw the change arrive, so it knows when that was.
            with suppress(Unavailable), self._database.write(incidental=True) as connection:
                history.redate(connection, known.identity[1], now)
        self._take(loaded, notice or self._notice)

    def _take(self, loaded: LoadedConfig, notice: StoreNotice | None) -> None:
        if notice and notice.kind == "moved":
            notice = None
        if self._served:
            store_id, version = loaded.identity
            self._served.write(Served(store_id=store_id, config_version=version, notice=notice))
        self._notice = moved_notice() if loaded.is_moved else notice
        self.current = loaded


def _load(
    connection: Connection, known: LoadedConfig | None = None, lineage: int = 0
) -> LoadedConfig:
    """Reads only the experiments that changed since `known`, a past config of this store."""
    state = records.state(connection)
    experiments, unreadable, definitions, since = {}, {}, {}, 0
    if known:
        experiments, definitions = dict(known.experiments), dict(known.snapshot.definitions)
        unreadable, since = dict(known.unreadable), known.snapshot.config_version
    for key, document in records.documents(
        connection, Experiment.kind, changed_after=since
    ).items():
        found = parse(Experiment, key, document)
        if isinstance(found, Unreadable):
            log.error("record_unreadable", kind=found.kind, key=key, problem=found.problem)
            experiments.pop(key, None)
            unreadable[key], definitions[key] = found, _undecidable(key)
        else:
            unreadable.pop(key, None)
            experiments[key], definitions[key] = found, found.definition()
    snapshot = Snapshot(
        {
            "format": CONFIG_FORMAT,
            "store_id": state.store_id,
            "config_version": state.config_version,
            "experiments": [definitions[key] for key in sorted(definitions)],
        }
    )
    tokens = {
        sha: token for sha, token in tokens_by_hash(connection).items() if not token.revoked_at
    }
    by_key = {key: experiments[key] for key in sorted(experiments)}
    first_day = retention.first_day(connection, "samples")
    metrics = all_stored(connection, Metric)  # All of them, as one may have been deleted.
    return LoadedConfig(
        snapshot=snapshot,
        experiments=by_key,
        unreadable=unreadable,
        metrics={each.key: each for each in metrics if isinstance(each, Metric)},
        unreadable_metrics={each.key: each for each in metrics if isinstance(each, Unreadable)},
        tokens=tokens,
        settings=store_settings(connection),
        first_sample_day=first_day,
        first_exposure_day=retention.first_day(connection, "exposures"),
        lineage=lineage,
        is_moved=sqlite_files.is_sealed(connection),
    )


def _undecidable(key: str) -> Definition:
    """No release knows this hash scheme, so every caller answers `unsupported`."""
    return {
        "key": key,
        "status": "paused",
        "winner": None,
        "start_at": None,
        "end_at": None,
        "overrides": [],
        "holdout": None,
        "targeting": [],
        "layer": None,
        "traffic_buckets": 0,
        "groups": [],
        "hash_scheme": "unreadable",
        "salt": "",
        "phase": 0,
    }
