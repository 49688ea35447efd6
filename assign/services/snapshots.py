"""The config that a worker holds in memory, so that no decision waits on the database."""

import json
import threading
import time
from dataclasses import dataclass
from functools import cached_property

import structlog

from assign.engine import ConfigDocument, Snapshot
from assign.engine.definition import CONFIG_FORMAT
from assign.services.records import Experiment
from assign.services.tokens import Token, tokens_by_hash
from assign.store import config, history
from assign.store.database import Connection, Database

POLL_SECONDS = 0.1

log = structlog.get_logger()


@dataclass(frozen=True)
class LoadedConfig:
    """One version of everything. It is replaced whole and never changed."""

    snapshot: Snapshot
    experiments: dict[str, Experiment]
    """By key, in key order."""
    tokens: dict[str, Token]
    """The active ones, by hash."""

    @property
    def identity(self) -> tuple[str, int]:
        return self.snapshot.document["store_id"], self.snapshot.config_version

    @cached_property
    def config_json(self) -> bytes:
        return json.dumps(self.snapshot.document, separators=(",", ":")).encode()


def load_config(database: Database) -> ConfigDocument:
    with database.read() as connection:
        return _load(connection, None).snapshot.document


class LiveConfig:
    """Follows the store from a background thread, and keeps the last config through an outage."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._refreshing = threading.Lock()
        self._stopping = threading.Event()
        self._follower = threading.Thread(target=self._follow, name="config", daemon=True)
        self._failing = False
        with database.read() as connection:
            self.current = _load(connection, None)
        self._checked_at = time.monotonic()
        # Whoever made a change through this process sees it in their next request.
        database.config_listeners.append(self.refresh)

    @property
    def age_seconds(self) -> float:
        """Since the store last confirmed that `current` is current."""
        return time.monotonic() - self._checked_at

    def start(self) -> None:
        self._follower.start()

    def stop(self) -> None:
        self._stopping.set()
        self._follower.join(timeout=1)

    def refresh(self) -> None:
        with self._refreshing:
            try:
                with self._database.read() as connection:
                    self.current = _load(connection, self.current)
            except Exception as error:
                if not self._failing:
                    log.error("config_refresh_failed", error=str(error))
                self._failing = True
                return
            if self._failing:
                log.info("config_refresh_recovered")
            self._failing, self._checked_at = False, time.monotonic()

    def _follow(self) -> None:
        while not self._stopping.wait(POLL_SECONDS):
            self.refresh()


def _load(connection: Connection, known: LoadedConfig | None) -> LoadedConfig:
    """Reads only the experiments that changed since `known`."""
    state = config.state(connection)
    experiments, definitions, since = {}, {}, 0
    if known:
        if known.identity == (state.store_id, state.config_version):
            return known
        store_id, version = known.identity
        if store_id == state.store_id and history.has_version(connection, version):
            experiments, definitions = dict(known.experiments), dict(known.snapshot.definitions)
            since = version
        else:
            log.error(
                "store_replaced", was=known.identity, now=(state.store_id, state.config_version)
            )
    for document in config.documents(connection, Experiment.kind, changed_after=since):
        experiment = experiments[document["key"]] = Experiment.model_validate(document)
        definitions[experiment.key] = experiment.definition()
    keys = sorted(experiments)
    snapshot = Snapshot(
        {
            "format": CONFIG_FORMAT,
            "store_id": state.store_id,
            "config_version": state.config_version,
            "experiments": [definitions[key] for key in keys],
        }
    )
    tokens = {
        sha: token for sha, token in tokens_by_hash(connection).items() if not token.revoked_at
    }
    return LoadedConfig(snapshot, {key: experiments[key] for key in keys}, tokens)
