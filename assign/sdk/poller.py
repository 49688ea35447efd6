"""Follows the server's config from a background thread.

A later version from the same store is taken at once. Anything else may come from a replica that
lags, so it is taken only when the database confirms that the held config is none of its own.
"""

import json
import random
import threading
from collections.abc import Callable
from pathlib import Path

from assign.errors import AssignError, Unavailable
from assign.sdk import saved
from assign.sdk.config import Config
from assign.sdk.notices import Notices, log
from assign.sdk.transport import Address, Transport

# With no config every answer is the default, so waiting is costly.
SECONDS_WITHOUT_CONFIG = 1.0

_random = random.SystemRandom()


class Poller:
    def __init__(
        self,
        address: Address,
        seconds: float,
        snapshot_path: Path | None,
        on_replaced: Callable[[], None],
    ) -> None:
        self._address = address
        self._seconds = seconds
        self._snapshot_path = snapshot_path
        self._on_replaced = on_replaced
        self._notices = Notices()
        self._etag: str | None = None
        self.config = saved.load(snapshot_path) if snapshot_path else None
        self.problem = "the server has not answered yet"

    def start(self, *, at_once: bool) -> None:
        """Also in a forked child, which has no thread and may have inherited held locks."""
        self._stopping, self.has_tried = threading.Event(), threading.Event()
        threading.Thread(target=self._run, args=[at_once], name="assign-poll", daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()

    def _run(self, at_once: bool) -> None:
        transport = Transport(self._address)
        while not self._stopping.wait(0 if at_once else self._pause()):
            at_once = False
            try:
                self._poll(transport)
            except Exception as error:
                self.problem = str(error) if isinstance(error, AssignError) else repr(error)
                holding = (
                    f"version {self.config.version} is kept" if self.config else "none is held"
                )
                self._notices.warn("poll", "Config poll failed and %s: %s", holding, self.problem)
            else:
                if self._notices.resolve("poll"):
                    log.info("Config polls succeed again")
            self.has_tried.set()
        transport.close()

    def _pause(self) -> float:
        seconds = self._seconds if self.config else min(self._seconds, SECONDS_WITHOUT_CONFIG)
        return seconds * _random.uniform(0.8, 1)  # Forked workers should not poll in step.

    def _poll(self, transport: Transport) -> None:
        answer = transport.request("/v1/config", headers={"If-None-Match": self._etag})
        if answer.status == 304 and self._etag:
            return
        if answer.status != 200:
            raise Unavailable(answer.problem)
        held, offered = self.config, Config(answer.body)
        if held is None or (offered.store_id, offered.version) == (held.store_id, held.version):
            self._take(offered, answer.etag, answer.body)
        elif offered.store_id == held.store_id and offered.version > held.version:
            self._take(offered, answer.etag, answer.body)
            # A store that was restored and then changed has a later version too.
            if _is_replaced(transport, held, offered):
                self._announce(held, offered)
        elif _is_replaced(transport, held, offered):
            self._take(offered, answer.etag, answer.body)
            self._announce(held, offered)

    def _take(self, config: Config, etag: str | None, text: bytes) -> None:
        self.config, self._etag = config, etag
        if self._snapshot_path:
            saved.save(self._snapshot_path, text)

    def _announce(self, held: Config, offered: Config) -> None:
        if offered.store_id == held.store_id:
            cause = f"The store was restored from a backup that lacks config version {held.version}"
        else:
            cause = f"The server has another store, {offered.store_id} and not {held.store_id}"
        log.error("%s. Now serving its version %d; users may change groups", cause, offered.version)
        self._on_replaced()


def _is_replaced(transport: Transport, held: Config, offered: Config) -> bool:
    answer = transport.request(f"/v1/config/known?config_version={held.version}")
    if answer.status != 200:
        raise Unavailable(f"cannot ask the store about version {held.version}: {answer.problem}")
    store = json.loads(answer.body)
    if store["store_id"] != offered.store_id:
        return False
    return offered.store_id != held.store_id or not store["known"]
