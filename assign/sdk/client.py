"""The client. Its constructor may raise; nothing else in it does."""

import json
import math
import os
import secrets
import sys
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from inspect import iscoroutinefunction
from os import getpid
from pathlib import Path
from time import time as clock
from typing import Any, Self, SupportsIndex
from uuid import UUID

from assign.engine import Attributes, Decision, Reason
from assign.engine.exposures import holdout_side
from assign.engine.units import unit_name, unit_of
from assign.engine.user_ids import MAX_ID_LENGTH, text_problem, user_id_text
from assign.errors import Invalid
from assign.sdk import lifecycle
from assign.sdk.attributes import as_attributes
from assign.sdk.config import Config
from assign.sdk.drops import Dropped
from assign.sdk.encoding import counted_under, event_json, exposure_json, holdout_name
from assign.sdk.poller import Poller
from assign.sdk.recent_exposures import Exposed
from assign.sdk.sender import Sender
from assign.sdk.spool import IN_MEMORY, Spool, SpoolFolder
from assign.sdk.throttled_log import Notices
from assign.sdk.transport import Address

Id = str | SupportsIndex | UUID | Enum
Callback = Callable[[dict[str, Any]], object]

# What a request lends to sending, where threads get no other time.
_TURN_SECONDS = 0.25
_NO_ATTRIBUTES: Attributes = {}
_ASSIGNED = Reason.ASSIGNED


class Client:
    """Decides locally, from a config that it polls. Build one and share it; it survives a fork.

    Waits up to `start_timeout` seconds for the first poll. With `snapshot_path` it saves each
    config there, and starts from that file while the server is away. `name` labels this service
    on the health pages. Up to `max_queued` exposures, and as many events, wait in a private
    folder inside `spool_dir`. With `max_config_age`, a decision first waits for a poll where the
    config is older than that many seconds. `on_exposure` and `on_event` get each record as it is
    sent to the server, in the thread that made it.
    """

    def __init__(
        self,
        url: str,
        token: str,
        *,
        name: str | None = None,
        snapshot_path: str | os.PathLike[str] | None = None,
        poll_seconds: float = 2.0,
        start_timeout: float = 3.0,
        max_queued: int = 1_000_000,
        spool_dir: str | os.PathLike[str] | None = None,
        max_config_age: float | None = None,
        on_exposure: Callback | None = None,
        on_event: Callback | None = None,
    ) -> None:
        self._address = Address.parse(url, token)
        self._name = name or _program_name()
        if len(self._name) > 200 or text_problem(self._name):
            raise Invalid("must be text of at most 200 characters", field="name")
        for field, number in (
            ("poll_seconds", poll_seconds),
            ("max_queued", max_queued),
            ("max_config_age", max_config_age),
        ):
            if number is not None and not 0 < number <= 10**9:
                raise Invalid("must be above 0 and at most a billion", field=field)
        self._callbacks = {"exposures": on_exposure, "events": on_event}
        for field, callback in (("on_exposure", on_exposure), ("on_event", on_event)):
            if callback is not None and (not callable(callback) or iscoroutinefunction(callback)):
                raise Invalid("must be a plain function that takes one record", field=field)
        self._max_queued, self._start_timeout = max_queued, start_timeout
        self._notices = Notices()
        self._exposed = Exposed()
        path = None if snapshot_path is None else Path(snapshot_path).absolute()
        self._folder = SpoolFolder(spool_dir, self._address)
        try:
            self._folder.files()
            if path is None and lifecycle.is_uwsgi_master():
                # The master does not poll, so a new worker starts from what its siblings saw.
                path = self._folder.path() / "config.json"
        except OSError as error:
            self._notices.warn("memory", IN_MEMORY, error)
        if max_config_age is None:
            max_config_age = math.inf if lifecycle.threads_run_when_idle() else poll_seconds
        # A store that was replaced lacks exposures that were sent, so they may be sent again.
        self._poller = Poller(
            self._address, poll_seconds, max_config_age, path, self._exposed.clear
        )
        self._sender = self._new_sender()
        self._has_threads = self._is_closed = False
        if self._start_threads():
            self._poller.await_first(start_timeout)
        else:
            self._poller.poll_once(start_timeout)
        lifecycle.register(self._at_exit, self._start_threads)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @property
    def config_version(self) -> int | None:
        """`None` while there is no config, and every answer is the default."""
        config = self._poller.config
        return config.version if config else None

    @property
    def config_age(self) -> float | None:
        """Seconds since the server last confirmed the config. `None` if it has yet to."""
        return self._poller.age

    @property
    def dropped(self) -> Dropped:
        """How many exposures and events of this process will not reach the server."""
        return self._sender.drops.totals

    def assign(
        self,
        experiment: str,
        user_id: Id,
        attributes: Attributes | None = None,
        default: str | None = None,
        expose: bool = True,
    ) -> Decision:
        """The user's group, or `default` where they have none; `.reason` says why.

        Where the experiment's unit is not the user, `attributes` must hold the unit's id. Pass
        `expose=False` where the user will not see the result.
        """
        # In the usual case, with `expose=False`, this calls nothing but the clock and the engine.
        poller = self._poller
        try:
            if clock() > poller.due_at:
                self._catch_up()
            config = poller.config
            if config is None:
                return self._without_config(experiment, default)
            try:
                decide = config.deciders[experiment]
            except KeyError:
                if not config.prepare(experiment):
                    return self._without_experiment(config, experiment, default)
                decide = config.deciders[experiment]
            # Neither NUL nor a surrogate is printable. Any other id gets the full check.
            if not (
                type(user_id) is str
                and user_id
                and len(user_id) <= MAX_ID_LENGTH
                and user_id.isprintable()
            ):
                user_id = user_id_text(user_id)
            if type(attributes) is not dict:
                attributes = _NO_ATTRIBUTES if attributes is None else as_attributes(attributes)
            decision = decide(user_id, attributes, 0.0)
            if expose and decision.reason is _ASSIGNED:
                key, reads = hash((experiment, user_id)), config.reads[experiment]
                if now := self._exposed.add(key, decision, attributes, reads):
                    if self._sender.pid != getpid():
                        self._catch_up()
                    reported = reads.reported(user_id, attributes) if reads.has_reported else None
                    line = exposure_json(decision, user_id, now, reported)
                    self._queue(self._sender.exposures, line, config.store_id)
            if expose and experiment in config.with_holdout:
                self._report_member(config, decision, user_id, attributes)
            if default is None or decision.group is not None:
                return decision
            return _with_default(decision, default)
        except Exception as error:
            self._notices.warn(_topic(error), "assign() gave the default: %s", _cause(error))
            return Decision(
                experiment, default, None, Reason.INVALID_INPUT, self.config_version or 0
            )

    def track(
        self,
        user_id: Id,
        name: str | None = None,
        value: float | Decimal | None = None,
        *,
        attributes: Attributes | None = None,
        payload: Any = None,
        experiment: str | None = None,
        group: str | None = None,
        id: Id | None = None,
        time: datetime | None = None,
    ) -> None:
        """Records an event for `experiment`, or else for those that its unit was exposed to.

        Targeting needs the user's `attributes`. Those that it read at their exposures in this
        process are filled in.
        """
        try:
            if clock() > self._poller.due_at or self._sender.pid != getpid():
                self._catch_up()
            config = self._poller.config
            user_id, when = user_id_text(user_id), time or datetime.now(UTC)
            attributes = {**self._exposed.attributes(user_id), **as_attributes(attributes)}
            # This config says nothing about what the user saw at another time.
            seen = config if time is None else None
            if seen and experiment is not None:
                attributes |= self._missing_unit(seen, experiment, user_id, attributes)
            if seen and experiment is not None and group is None:
                decision = seen.snapshot.decide(experiment, user_id, attributes, when.timestamp())
                group = decision.group if decision.reason is _ASSIGNED else None
            event = {
                "id": secrets.token_hex(16) if id is None else user_id_text(id, "id"),
                "user_id": user_id,
                "time": when,
                "name": name,
                "value": value,
                "experiment": experiment,
                "group": group,
                "config_version": seen and seen.version,
                "attributes": attributes or None,
                "payload": payload,
            }
            self._queue(self._sender.events, event_json(event), config.store_id if config else None)
        except Exception as error:
            keys = [counted_under(experiment)]
            self._sender.drops.add("events", keys, "they are invalid: ", _cause(error))

    def refresh(self, timeout: float | None = None) -> bool:
        """Polls now, and waits up to `timeout` or `start_timeout` seconds. True if it succeeded."""
        timeout = self._start_timeout if timeout is None else timeout
        self._start_threads()
        if self._has_threads or self._is_closed:
            return self._poller.refresh(timeout)
        return self._poller.poll_once(timeout)

    def flush(self, timeout: float | None = None) -> bool:
        """Waits for what is recorded by now, and what ended processes left. False if some waits.

        With no `timeout` it gives up once the server has confirmed nothing for 5 seconds.
        """
        self._start_threads(even_in_master=True)
        return self._sender.flush(timeout)

    def close(self, timeout: float | None = None) -> None:
        """Flushes, and stops the threads. What is left stays on disk for another process.

        Afterwards `assign` answers from the last config, and new records count as dropped.
        """
        self._start_threads(even_in_master=True)
        self._stop(timeout)
        for spool in self._sender.spools:
            spool.is_closed = True

    def _at_exit(self) -> None:
        """A later exit handler may still add records, which stay on disk."""
        if self._sender.pid == getpid():
            self._stop(None)

    def _stop(self, timeout: float | None) -> None:
        lifecycle.unregister(self._at_exit)
        self._is_closed = True
        self._poller.stop()
        self._sender.close(timeout)

    def _new_sender(self) -> Sender:
        return Sender(
            self._address,
            self._name,
            self._poller,
            self._folder,
            self._max_queued,
            self._notices,
            self._exposed.mark_unsent,
        )

    def _start_threads(self, *, even_in_master: bool = False) -> bool:
        """True if this call started them. What was spooled before a fork stays the parent's."""
        with lifecycle.process_lock():
            if self._sender.pid != getpid():
                inherited, sender = self._sender, self._new_sender()
                for theirs, ours in zip(inherited.spools, sender.spools, strict=True):
                    theirs.disown()
                    ours.is_closed = theirs.is_closed
                self._sender, self._has_threads = sender, False
            if self._has_threads or self._is_closed:
                return False
            if lifecycle.is_uwsgi_master() and not even_in_master:
                return False
            self._has_threads = True
            self._poller.start()
            self._sender.start()
            return True

    def _catch_up(self) -> None:
        """Polls are late, or this is a new process: a fork may have run no Python hooks."""
        with lifecycle.process_lock():
            if not self._has_threads or self._sender.pid != getpid():
                if (is_late := clock() > self._poller.due_at) and not lifecycle.is_uwsgi_master():
                    self._poller.load_newer()
                if self._start_threads() and is_late:
                    self._poller.await_first(self._start_timeout)
                return
        self._poller.catch_up(self._start_timeout)
        if not lifecycle.threads_run_when_idle():
            self._sender.flush(_TURN_SECONDS)

    def _queue(self, spool: Spool, line: bytes, store_id: str | None) -> None:
        if not spool.add(line, store_id):
            self._sender.turn_away(spool, line)
        elif callback := self._callbacks[spool.kind]:
            try:
                callback(json.loads(line))
            except Exception as error:
                message = "The callback for %s failed, and they are sent all the same: %s"
                self._notices.warn(("callback", spool.kind), message, spool.kind, _cause(error))

    def _report_member(
        self, config: Config, decision: Decision, user_id: str, attributes: Attributes
    ) -> None:
        definition = config.with_holdout[decision.experiment]
        holdout, side = definition["holdout"], holdout_side(definition, decision)
        if not (holdout and side):
            return
        unit = config.reads[decision.experiment].unit_alone(user_id, attributes)
        membership = side, holdout["salt"], *unit.values()
        if self._exposed.add_member(holdout_name(holdout["key"]), user_id, membership):
            if self._sender.pid != getpid():
                self._catch_up()
            member = {
                "holdout": holdout["key"],
                "group": side,
                "config_version": config.version,
                "time": datetime.now(UTC),
                "user_id": user_id,
                "attributes": unit or None,
            }
            self._queue(self._sender.exposures, event_json(member), config.store_id)

    def _missing_unit(
        self, config: Config, key: str, user_id: str, attributes: Attributes
    ) -> dict[str, str]:
        """The unit that the user was exposed with, as an attribute, if `attributes` lack it."""
        definition, unit_id = (
            config.snapshot.definitions.get(key),
            self._exposed.unit_id(key, user_id),
        )
        if definition and unit_id and not unit_of(unit_name(definition), user_id, attributes):
            return {unit_name(definition): unit_id}
        return {}

    def _without_config(self, key: str, default: str | None) -> Decision:
        message = "assign() gives defaults, as there is no config: %s"
        self._notices.warn("no config", message, self._poller.problem)
        return Decision(key, default, None, Reason.NO_CONFIG, 0)

    def _without_experiment(self, config: Config, key: str, default: str | None) -> Decision:
        message = "assign() gave the default, as config version %d has no experiment %.200r"
        self._notices.warn(("unknown", hash(key)), message, config.version, key)
        return Decision(key, default, None, Reason.UNKNOWN_EXPERIMENT, config.version)


@lru_cache(maxsize=4_096, typed=True)
def _with_default(decision: Decision, default: str) -> Decision:
    return replace(decision, group=default)


def _topic(error: Exception) -> object:
    return error.field if isinstance(error, Invalid) else type(error)


def _cause(error: Exception) -> str:
    return str(error) if isinstance(error, Invalid) else f"{type(error).__name__}: {error}"


def _program_name() -> str:
    program = Path(sys.argv[0] if sys.argv else "")
    name = program.parent.name if program.stem == "__main__" else program.stem
    return name if name[:1].isalnum() and name.isprintable() else "python"
