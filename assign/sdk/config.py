"""One snapshot, made ready for `Client.assign`."""

import json
import marshal
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields
from typing import Any

from assign.engine import Attributes, CompiledExperiment, Decision, Snapshot
from assign.engine.evaluation import Decide
from assign.errors import Invalid
from assign.sdk.notices import log


class Config:
    """Replaced whole. An experiment is prepared when it is first asked for."""

    def __init__(self, text: bytes) -> None:
        try:
            self.snapshot = Snapshot(json.loads(text))
            self.store_id = self.snapshot.document["store_id"]
        except (ValueError, LookupError, TypeError, RecursionError) as error:
            raise Invalid(f"not a config of assign: {error!r}") from error
        self.version = self.snapshot.config_version
        if type(self.version) is not int or type(self.store_id) is not str:
            raise Invalid("not a config of assign: it lacks a version or a store id")
        self.deciders: dict[str, Decide] = {}
        self.attributes_read: dict[str, tuple[str, ...]] = {}

    def prepare(self, key: str) -> Decide | None:
        experiment = self.snapshot.experiment(key)
        if experiment is None:
            return None
        if experiment.problem:
            log.warning("Experiment %r gives the default: %s", key, experiment.problem)
            decide = experiment.decide
        else:
            self.attributes_read[key] = tuple({*_names(experiment.definition["targeting"])})
            decide = _with_payloads_guarded(experiment)
        self.deciders[key] = decide
        return decide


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


class _Guards(dict[Decision, Decision]):
    def __missing__(self, decision: Decision) -> Decision:
        values = (getattr(decision, field.name) for field in fields(decision))
        return self.setdefault(decision, GuardedDecision(*values))


def _with_payloads_guarded(experiment: CompiledExperiment) -> Decide:
    decide, guards = experiment.decide, _Guards()
    if not any(isinstance(g["payload"], dict | list) for g in experiment.definition["groups"]):
        return decide

    def guarded(user_id: str, attributes: Attributes, now: float) -> Decision:
        return guards[decide(user_id, attributes, now)]

    return guarded


def _names(conditions: Iterable[Mapping[str, Any]]) -> Iterator[str]:
    for condition in conditions:
        if "attribute" in condition:
            yield condition["attribute"]
        yield from _names(condition.get("all") or condition.get("any") or ())
