"""One snapshot, made ready for `Client.assign`."""

import json
import marshal
from time import time as clock
from typing import Any

from assign.engine import Attributes, Decision, Definition, Snapshot
from assign.engine.definition import is_over
from assign.engine.evaluation import Decide
from assign.errors import Invalid
from assign.sdk.attributes import Reads
from assign.sdk.throttled_log import log


class Config:
    """Replaced whole. An experiment is prepared when it is first asked for."""

    def __init__(self, text: bytes) -> None:
        try:
            self.snapshot = Snapshot(json.loads(text), _decision)
            self.store_id = self.snapshot.document["store_id"]
        except (ValueError, LookupError, TypeError, RecursionError) as error:
            raise Invalid(f"not a config of assign: {error!r}") from error
        self.version = self.snapshot.config_version
        if type(self.version) is not int or type(self.store_id) is not str:
            raise Invalid("not a config of assign: it lacks a version or a store id")
        # These ignore the time that they are given: one that needs it reads the clock itself.
        self.deciders: dict[str, Decide] = {}
        self.reads: dict[str, Reads] = {}
        self.with_holdout: dict[str, Definition] = {}
        self.asked: set[str] = set()
        """The experiments that are over, and were asked for since the reporter last looked."""

    def prepare(self, key: str) -> bool:
        """False where there is no such experiment."""
        experiment = self.snapshot.experiment(key)
        if experiment is None:
            return False
        decide = experiment.decide
        if experiment.problem:
            log.warning("Experiment %r gives the default: %s", key, experiment.problem)
        else:
            self.reads[key] = Reads(experiment.definition)
            if experiment.definition["holdout"]:
                self.with_holdout[key] = experiment.definition
            if _depends_on_time(experiment.definition):
                decide = _with_clock(decide)
            if is_over(experiment.definition):
                decide = _noting(decide, key, self.asked)
        self.deciders[key] = decide
        return True


class GuardedDecision(Decision):
    """Decisions are shared between callers, so each read of the payload gives a copy."""

    __slots__ = ("_packed",)
    _packed: bytes

    @property
    def payload(self) -> Any:
        return marshal.loads(self._packed)

    @payload.setter
    def payload(self, value: Any) -> None:
        object.__setattr__(self, "_packed", marshal.dumps(value))


def _decision(experiment: str, group: str | None, payload: Any, *others: Any) -> Decision:
    kind = GuardedDecision if isinstance(payload, dict | list) else Decision
    return kind(experiment, group, payload, *others)


def _depends_on_time(definition: Definition) -> bool:
    expiries = (override["expires_at"] for override in definition["overrides"])
    return bool(definition["start_at"] or definition["end_at"] or any(expiries))


def _with_clock(decide: Decide) -> Decide:
    return lambda user_id, attributes, now: decide(user_id, attributes, clock())


def _noting(decide: Decide, key: str, asked: set[str]) -> Decide:
    def noting(user_id: str, attributes: Attributes, now: float) -> Decision:
        asked.add(key)
        return decide(user_id, attributes, now)

    return noting
