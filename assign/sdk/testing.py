"""A stand-in for `Client` in your own tests. It starts no thread and opens no connection."""

import inspect
from copy import deepcopy
from dataclasses import replace
from typing import Any, NamedTuple

from assign.engine import Attributes, Decision, Reason
from assign.engine.units import USER_ID, unit_of
from assign.engine.user_ids import user_id_text
from assign.sdk.attributes import as_attributes
from assign.sdk.client import Client, Id
from assign.sdk.drops import Dropped


class Exposure(NamedTuple):
    experiment: str
    user_id: str
    group: str


class FakeClient(Client):
    """Gives the groups that you force, and otherwise the default.

    A bad id or bad attributes raise here, so that the test shows what production would only log.
    """

    def __init__(self) -> None:
        self.exposures: list[Exposure] = []
        self.events: list[dict[str, Any]] = []
        self._forced: dict[tuple[str, str | None], Decision] = {}
        self._units: dict[str, str] = {}

    @property
    def config_version(self) -> int:
        return 0

    @property
    def config_age(self) -> float:
        return 0.0

    @property
    def dropped(self) -> Dropped:
        return Dropped(0, 0)

    def force(
        self,
        experiment: str,
        group: str | None,
        *,
        user_id: Id | None = None,
        payload: Any = None,
        unit: str | None = None,
    ) -> None:
        """For one user, or else for all others. A `group` of `None` keeps them out.

        Once the experiment's `unit` is named, a call without that attribute gets no group, and
        `user_id` also matches a unit's id, as an override does.
        """
        if unit is not None:
            self._units[experiment] = unit
        reason = Reason.OUTSIDE_TRAFFIC if group is None else Reason.ASSIGNED
        user = None if user_id is None else user_id_text(user_id)
        self._forced[experiment, user] = Decision(experiment, group, payload, reason, 0)

    def assign(
        self,
        experiment: str,
        user_id: Id,
        attributes: Attributes | None = None,
        default: str | None = None,
        expose: bool = True,
    ) -> Decision:
        user_id = user_id_text(user_id)
        unit_id = unit_of(self._units.get(experiment, USER_ID), user_id, as_attributes(attributes))
        decision = self._forced.get((experiment, user_id))
        if decision is None and unit_id is None:
            return Decision(experiment, default, None, Reason.NO_UNIT, 0)
        for whom in (unit_id, None):
            decision = decision or self._forced.get((experiment, whom))
        if decision is None:
            return Decision(experiment, default, None, Reason.UNKNOWN_EXPERIMENT, 0)
        if decision.group is None:
            return replace(decision, group=default)
        exposure = Exposure(experiment, user_id, decision.group)
        if expose and exposure not in self.exposures:
            self.exposures.append(exposure)
        return deepcopy(decision)

    def track(self, user_id: Id, name: str | None = None, value: Any = None, **fields: Any) -> None:
        inspect.signature(Client.track).bind(self, user_id, name, value, **fields)
        as_attributes(fields.get("attributes"))
        event = {"user_id": user_id_text(user_id), "name": name, "value": value} | fields
        self.events.append({key: deepcopy(item) for key, item in event.items() if item is not None})

    def refresh(self, timeout: float | None = None) -> bool:
        return True

    def flush(self, timeout: float | None = None) -> bool:
        return True

    def close(self, timeout: float | None = None) -> None:
        pass
