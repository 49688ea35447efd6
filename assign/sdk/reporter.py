"""Tells the server which config this process holds, what it dropped, and what stale code asks."""

import json
import secrets
import socket
import time

from assign import SDK_VERSION
from assign.engine import meanings
from assign.errors import Unavailable
from assign.sdk.drops import Drops
from assign.sdk.poller import Poller
from assign.sdk.throttled_log import log
from assign.sdk.transport import Transport

HEARTBEAT_SECONDS = 30
RETRY_SECONDS = 2


class Reporter:
    def __init__(self, name: str, poller: Poller, drops: Drops) -> None:
        self._poller = poller
        self._drops = drops
        self._identity = {
            "id": secrets.token_hex(16),
            "name": name,
            "host": socket.gethostname()[:200],
            "version": meanings.spelled(SDK_VERSION, meanings.KNOWN),
        }
        self._sequence = 0
        self._last_told: object = None
        self._due = self._asks_due = 0.0
        self._asked: set[str] = set()

    def keep_alive(self, transport: Transport) -> None:
        """Only the heartbeat, however much has changed."""
        if time.monotonic() >= self._due:
            self.report_if_due(transport)

    def report_if_due(self, transport: Transport, *, closed: bool = False) -> None:
        self._report_asks(transport, closed)
        config = self._poller.config
        state = {
            "store_id": config and config.store_id,
            "config_version": config and config.version,
            "closed": closed,
            "dropped_exposures": self._drops.by_experiment("exposures"),
            "dropped_events": self._drops.by_experiment("events"),
        }
        if state == self._last_told and time.monotonic() < self._due:
            return
        self._sequence += 1
        self._last_told, self._due = state, time.monotonic() + RETRY_SECONDS
        if _post(transport, "/v1/clients", self._identity | state | {"sequence": self._sequence}):
            self._due = time.monotonic() + HEARTBEAT_SECONDS

    def _report_asks(self, transport: Transport, closed: bool) -> None:
        """One that is lost is not sent again, as code that still asks will ask again."""
        config = self._poller.config
        while config and config.asked:
            self._asked.add(config.asked.pop())
        if self._asked and (closed or time.monotonic() >= self._asks_due):
            _post(transport, "/v1/asks", {"experiments": sorted(self._asked)})
            self._asked, self._asks_due = set(), time.monotonic() + HEARTBEAT_SECONDS


def _post(transport: Transport, path: str, report: object) -> bool:
    try:
        answer = transport.request(path, json.dumps(report).encode())
        if answer.status != 204:
            raise Unavailable(answer.problem)
    except Exception as error:  # The poller already warns of a server that is away.
        log.debug("This process could not report itself: %s", error)
        return False
    return True
