"""The client. Its constructor may raise; nothing else in it does, and no decision waits on I/O."""

import os
import secrets
import sys
from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from assign.engine import Attributes, Decision, Reason
from assign.engine.user_ids import MAX_ID_LENGTH, text_problem, user_id_text
from assign.errors import Invalid
from assign.sdk import lifecycle
from assign.sdk.attributes import as_attributes
from assign.sdk.config import Config
from assign.sdk.drops import Dropped
from assign.sdk.exposed import Exposed
from assign.sdk.notices import Notices
from assign.sdk.poller import Poller
from assign.sdk.records import event_json, exposure_json
from assign.sdk.sender import Sender
from assign.sdk.transport import Address

_NO_ATTRIBUTES: Attributes = {}
_ASSIGNED = Reason.ASSIGNED


class Client:
    """Decides locally, from a config that it polls. Build one and share it; it survives a fork.

    Waits up to `start_timeout` seconds for the first poll. With `snapshot_path` it saves each
    config there, and starts from that file while the server is away. `name` labels this service
    on the health pages. Exposures and events each have a queue of `max_queued`.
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
        max_queued: int = 100_000,
    ) -> None:
        self._address = Address.parse(url, token)
        self._name = name or _program_name()
        if len(self._name) > 200 or text_problem(self._name):
            raise Invalid("must be text of at most 200 characters", field="name")
        for field, number in (("poll_seconds", poll_seconds), ("max_queued", max_queued)):
            if not 0 < number <= 10**9:
                raise Invalid("must be above 0 and at most a billion", field=field)
        self._max_queued = max_queued
        self._notices = Notices()
        self._exposed = Exposed()
        path = None if snapshot_path is None else Path(snapshot_path).absolute()
        # A store that was replaced lacks exposures that were sent, so they may be sent again.
        self._poller = Poller(self._address, poll_seconds, path, self._exposed.clear)
        self._poller.start(at_once=True)
        self._poller.has_tried.wait(start_timeout)
        self._start_sender()
        lifecycle.register(self.close, self._after_fork)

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
    def dropped(self) -> Dropped:
        """How many exposures and events of this process will not reach the server."""
        return self._sender.drops.totals

    def assign(
        self,
        experiment: str,
        user_id: str | int,
        attributes: Attributes | None = None,
        default: str | None = None,
        expose: bool = True,
    ) -> Decision:
        """The user's group, or `default` where they have none; `.reason` says why.

        Pass `expose=False` where the user will not see the result.
        """
        # In the usual case, with `expose=False`, this calls nothing but the engine.
        config = self._poller.config
        try:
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
                key = hash((experiment, user_id))
                if now := self._exposed.add(key, decision, attributes, config.reads[experiment]):
                    record = exposure_json(decision, user_id, now), config.store_id, experiment, key
                    if not self._sender.exposures.add(record):
                        self._sender.turn_away(self._sender.exposures, record)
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
        user_id: str | int,
        name: str | None = None,
        value: float | Decimal | None = None,
        *,
        attributes: Attributes | None = None,
        payload: Any = None,
        experiment: str | None = None,
        group: str | None = None,
        id: str | int | None = None,
        time: datetime | None = None,
    ) -> None:
        """Queues an event for `experiment`, or else for every experiment that enrols the user.

        Targeting needs the user's `attributes`. Those that it read at their exposures in this
        process are filled in.
        """
        config, sender = self._poller.config, self._sender
        counted_under = experiment if _is_key(experiment) else None
        try:
            user_id, when = user_id_text(user_id), time or datetime.now(UTC)
            attributes = {**self._exposed.attributes(user_id), **as_attributes(attributes)}
            # This config says nothing about what the user saw at another time.
            seen = config if time is None else None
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
            record = event_json(event), config.store_id if config else None, counted_under or "", 0
            if not sender.events.add(record):
                sender.turn_away(sender.events, record)
        except Exception as error:
            sender.drops.add("events", [counted_under or ""], "they are invalid: ", _cause(error))

    def flush(self, timeout: float | None = None) -> bool:
        """Waits for what is queued by now. False if some of it is still waiting.

        With no `timeout` it gives up once the server has confirmed nothing for 5 seconds.
        """
        return self._sender.flush(timeout)

    def close(self, timeout: float | None = None) -> None:
        """Flushes, and stops the threads. It is called at exit.

        Afterwards `assign` answers from the last config, and new records count as dropped.
        """
        lifecycle.unregister(self.close)
        self._poller.stop()
        self._sender.close(timeout)

    def _start_sender(self) -> None:
        self._sender = Sender(
            self._address, self._name, self._poller, self._max_queued, self._exposed.mark_unsent
        )

    def _after_fork(self) -> None:
        """What is queued stays the parent's to send."""
        self._start_sender()
        self._poller.start(at_once=False)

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


def _is_key(experiment: object) -> bool:
    return isinstance(experiment, str) and len(experiment) <= 128 and experiment.isprintable()


def _topic(error: Exception) -> object:
    return error.field if isinstance(error, Invalid) else type(error)


def _cause(error: Exception) -> str:
    return str(error) if isinstance(error, Invalid) else f"{type(error).__name__}: {error}"


def _program_name() -> str:
    program = Path(sys.argv[0] if sys.argv else "")
    name = program.parent.name if program.stem == "__main__" else program.stem
    return name if name[:1].isalnum() and name.isprintable() else "python"
