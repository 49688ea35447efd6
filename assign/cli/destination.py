"""Where `load` and `bulk --expose` send their records."""

import json
import time
from abc import ABC, abstractmethod
from datetime import UTC, datetime
from typing import Any, Literal

from assign.api.endpoints import MAX_BATCH_BODY_BYTES
from assign.cli.api import DirectApi, ServerApi
from assign.cli.context import actor
from assign.errors import TooLarge, Unavailable
from assign.server.worker import Worker
from assign.services.access.tokens import Token
from assign.services.ingest.batches import Receipt
from assign.services.ingest.events import ingest_events
from assign.services.ingest.exposures import report_exposures

PATIENCE_SECONDS = 60
RETRY_SECONDS = 2

Kind = Literal["events", "exposures"]


class Destination(ABC):
    @abstractmethod
    def post(self, kind: Kind, records: list[dict[str, Any]]) -> Receipt:
        """As `POST /v1/events` or `/v1/exposures` does. `Unavailable` means: try again."""

    def send(self, kind: Kind, records: list[dict[str, Any]]) -> dict[int, str]:
        """Why each rejected one was, by its index. It waits out a short outage."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            try:
                return {each.index: each.message for each in self.post(kind, records).rejected}
            except TooLarge as error:
                return self._send_halves(kind, records) if records[1:] else {0: error.message}
            except Unavailable as error:
                if time.monotonic() > deadline or error.code == "unreadable_record":
                    raise
                time.sleep(RETRY_SECONDS)

    def _send_halves(self, kind: Kind, records: list[dict[str, Any]]) -> dict[int, str]:
        half = len(records) // 2
        first, second = self.send(kind, records[:half]), self.send(kind, records[half:])
        return first | {half + index: why for index, why in second.items()}


class StoreDestination(Destination):
    """Straight into the store, by the server's own code."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        # Health names it as the sender of any mismatch.
        self._sender = Token(id="cli", name=actor(), role="service", created_at=datetime.now(UTC))

    def post(self, kind: Kind, records: list[dict[str, Any]]) -> Receipt:
        store = ingest_events if kind == "events" else report_exposures
        return store(self._worker, self._sender, records)


class ServerDestination(Destination):
    def __init__(self, api: ServerApi) -> None:
        self._api = api

    def post(self, kind: Kind, records: list[dict[str, Any]]) -> Receipt:
        body = json.dumps({kind: records}, separators=(",", ":")).encode()
        # Checked here too, as a server that refuses a long body may hang up without a word.
        if len(body) > MAX_BATCH_BODY_BYTES:
            raise TooLarge(f"a server takes at most {MAX_BATCH_BODY_BYTES:,} bytes at once")
        return self._api.read(Receipt, self._api.request("POST", f"/v1/{kind}", body))


def open_destination(api: DirectApi | ServerApi) -> Destination:
    if isinstance(api, ServerApi):
        return ServerDestination(api)
    return StoreDestination(api.own_call.worker)
