"""Follows the server's config from a background thread, and keeps the last good one on disk.

A later version from the same store is taken at once. Anything else may come from a replica that
lags, so it is taken only when the database confirms that the held config is none of its own.
"""

import json
import math
import os
import random
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path

from assign.errors import AssignError, Invalid, Unavailable
from assign.sdk.config import Config
from assign.sdk.throttled_log import Notices, log
from assign.sdk.transport import Address, Transport

# With no config every answer is the default, so waiting is costly.
SECONDS_WITHOUT_CONFIG = 1.0

_random = random.SystemRandom()


class Poller:
    def __init__(
        self,
        address: Address,
        seconds: float,
        max_age: float,
        snapshot_path: Path | None,
        on_replaced: Callable[[], None],
    ) -> None:
        self._address = address
        self._seconds = seconds
        self._max_age = max_age
        self._snapshot_path = snapshot_path
        self._on_replaced = on_replaced
        self._notices = Notices()
        self._etag: str | None = None
        self.config = _load(snapshot_path) if snapshot_path else None
        self.problem = "the server has not answered yet"
        self.is_token_refused = False
        # When the poll began that last confirmed the config. A freeze may stop either clock.
        self._confirmed_at: tuple[float, float] | None = None
        self._tried_at = -math.inf
        self._is_slow = False
        self.due_at = 0.0
        """Past this Unix time polls are late: the process was frozen or forked, or one hangs."""
        self._reset()

    def _reset(self) -> None:
        self._wake, self._polled = threading.Event(), threading.Condition()
        self._begun = self._ended = self._last_confirming = 0
        self._is_stopping = False

    @property
    def age(self) -> float | None:
        if self._confirmed_at is None:
            return None
        wall, steady = self._confirmed_at
        return max(time.time() - wall, time.monotonic() - steady)

    @property
    def is_too_old(self) -> bool:
        """Not after a recent failure, or each decision of an outage would wait for its own."""
        return time.time() - self._tried_at > self._max_age

    def start(self) -> None:
        """Also in a forked child, which has no thread and may have inherited held locks."""
        self._reset()
        threading.Thread(target=self._run, name="assign-poll", daemon=True).start()

    def poll_once(self, timeout: float) -> bool:
        """For a process that must keep no thread."""
        before = self._confirmed_at
        thread = threading.Thread(target=self._run, args=[True], name="assign-poll", daemon=True)
        thread.start()
        thread.join(min(timeout, threading.TIMEOUT_MAX))
        return self._confirmed_at != before

    def stop(self) -> None:
        self._is_stopping, self.due_at = True, math.inf
        self._wake.set()

    def load_newer(self) -> None:
        """Takes what a sibling has saved since this process's parent last polled."""
        held, found = self.config, self._snapshot_path and _load(self._snapshot_path)
        if found and (
            not held or (found.store_id == held.store_id and found.version > held.version)
        ):
            self.config, self._etag = found, None

    def refresh(self, timeout: float) -> bool:
        """Whether a poll that began after this call confirmed the config in time."""
        if self._is_stopping:
            return False
        with self._polled:
            goal = self._begun + 1
            self._wake.set()
            self._await(goal, timeout)
            return self._last_confirming >= goal

    def await_first(self, timeout: float) -> None:
        with self._polled:
            self._await(1, timeout)

    def catch_up(self, timeout: float) -> None:
        """For a caller who finds that polls are late."""
        if self.is_too_old and not self._is_slow:
            self.refresh(timeout)
        elif not self._is_stopping:
            self.due_at = time.time() + min(self._seconds, self._max_age)
            if self._begun == self._ended:
                self._wake.set()

    def _await(self, poll: int, timeout: float) -> None:
        timeout = min(timeout, threading.TIMEOUT_MAX)
        if not self._polled.wait_for(lambda: self._ended >= poll, timeout):
            self._is_slow = True  # No decision waits again until the server has answered.

    def _run(self, once: bool = False) -> None:
        transport = Transport(self._address)
        if time.time() < self.due_at:
            self._wake.wait(self._pause() - max(time.time() - self._tried_at, 0))
        while not self._is_stopping:
            with self._polled:
                self._wake.clear()
                self._begun += 1
            began = time.time(), time.monotonic()
            is_confirmed = self._try(transport)
            with self._polled:
                self._ended, self._tried_at = self._begun, began[0] if is_confirmed else time.time()
                if is_confirmed:
                    self._confirmed_at, self._last_confirming = began, self._begun
                    self._is_slow = False
                if not once and not self._is_stopping:
                    self.due_at = self._tried_at + min(1.25 * self._seconds, self._max_age)
                self._polled.notify_all()
            if once or self._is_stopping:
                break
            self._wake.wait(self._pause())
        transport.close()

    def _try(self, transport: Transport) -> bool:
        try:
            is_confirmed = self._poll(transport)
        except Exception as error:
            self.problem = str(error) if isinstance(error, AssignError) else repr(error)
            holding = f"version {self.config.version} is kept" if self.config else "none is held"
            if self.is_token_refused and self.config:
                holding += ", so no pause or other change arrives until the token is replaced"
            topic = "token" if self.is_token_refused else "poll"
            self._notices.warn(topic, "Config poll failed and %s: %s", holding, self.problem)
            return False
        if self._notices.resolve("poll") | self._notices.resolve("token"):
            log.info("Config polls succeed again")
        return is_confirmed

    def _pause(self) -> float:
        seconds = self._seconds if self.config else min(self._seconds, SECONDS_WITHOUT_CONFIG)
        return seconds * _random.uniform(0.8, 1)  # Forked workers should not poll in step.

    def _poll(self, transport: Transport) -> bool:
        """False where the answer came from a replica that lags."""
        answer = transport.request("/v1/config", headers={"If-None-Match": self._etag})
        self.is_token_refused = answer.status in (401, 403)
        if answer.status == 304 and self._etag:
            return True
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
        return self.config is offered

    def _take(self, config: Config, etag: str | None, text: bytes) -> None:
        self.config, self._etag = config, etag
        if self._snapshot_path:
            _save(self._snapshot_path, text)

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


def _load(path: Path) -> Config | None:
    """A fault in the saved config costs only the file."""
    try:
        return Config(path.read_bytes())
    except FileNotFoundError:
        return None
    except (OSError, Invalid) as error:
        log.warning("The saved config %s is of no use: %s", path, error)
        return None


def _save(path: Path, text: bytes) -> None:
    """A reader finds the old file or the new one, whole. It holds salts, so it is private."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
        try:
            with open(descriptor, "wb") as file:
                file.write(text)
                file.flush()
                os.fsync(descriptor)
            os.replace(draft, path)
        finally:
            Path(draft).unlink(missing_ok=True)
    except OSError as error:
        log.warning("The config could not be saved to %s: %s", path, error)
