"""Where `load` and `bulk --expose` send their records."""

import time
from abc import ABC, abstractmethod
from datetime import UTC, datetime
from typing import Any, Literal

import click

from assign.cli.context import actor, open_database
from assign.errors import Unavailable
from assign.server.worker import Worker
from assign.services.access.tokens import Token
from assign.services.config.records import Experiment
from assign.services.ingest.batches import Receipt
from assign.services.ingest.events import ingest_events
from assign.services.ingest.exposures import report_exposures
from assign.settings import load_settings

PATIENCE_SECONDS = 60
RETRY_SECONDS = 2

Kind = Literal["events", "exposures"]


class Destination(ABC):
    @abstractmethod
    def experiments(self) -> list[Experiment]: ...

    @abstractmethod
    def post(self, kind: Kind, records: list[dict[str, Any]]) -> Receipt:
        """As `POST /v1/events` or `/v1/exposures` does. `Unavailable` means: try again."""

    def send(self, kind: Kind, records: list[dict[str, Any]]) -> dict[int, str]:
        """Why each rejected one was, by its index. It waits out a short outage."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            try:
                return {each.index: each.message for each in self.post(kind, records).rejected}
            except Unavailable as error:
                if time.monotonic() > deadline or error.code == "unreadable_record":
                    raise
                time.sleep(RETRY_SECONDS)


class StoreDestination(Destination):
    """Straight into the store, by the server's own code."""

    def __init__(self) -> None:
        open_database().close()
        self._worker = Worker(load_settings())
        click.get_current_context().call_on_close(self._worker.database.close)
        # Health names it as the sender of any mismatch.
        self._sender = Token(id="cli", name=actor(), role="service", created_at=datetime.now(UTC))

    def experiments(self) -> list[Experiment]:
        return list(self._worker.config.current.experiments.values())

    def post(self, kind: Kind, records: list[dict[str, Any]]) -> Receipt:
        store = ingest_events if kind == "events" else report_exposures
        return store(self._worker, self._sender, records)


def open_destination() -> Destination:
    return StoreDestination()
