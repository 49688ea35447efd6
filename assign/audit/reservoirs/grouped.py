"""A sample for each group of one input."""

import json
from typing import Any, Generic, Self, TypeVar

from assign.audit.reservoirs.base import Json, Pick, Reservoir, require
from assign.audit.reservoirs.keyed import KeyedReservoir
from assign.audit.reservoirs.positional import AlgorithmL, AlgorithmR, WeightedReservoir
from assign.audit.reservoirs.users import UserFraction, UserReservoir

R = TypeVar("R", bound=Reservoir[Any])

_TYPES: list[type[Reservoir[Any]]] = [
    AlgorithmL,
    AlgorithmR,
    KeyedReservoir,
    UserFraction,
    UserReservoir,
    WeightedReservoir,
]
UNGROUPED_METHODS = {cls.method: cls for cls in _TYPES}


class Grouped(Reservoir[Any], Generic[R]):
    """`grouped[key]` is that group's reservoir, set up like `template` on first use.

    Pass each item's `position` when adding it, so that input order holds across the groups.
    """

    method = "grouped"

    def __init__(self, template: R) -> None:
        self.seed = template.seed
        self.merged_seeds = []
        self.keyed = template.keyed
        self.template = template
        self.groups: dict[str, R] = {}

    def __getitem__(self, key: str) -> R:
        group = self.groups.get(key)
        if group is None:
            # With one generator seed, groups of equal length would keep the same positions.
            seed = self.seed if self.keyed else json.dumps([self.seed, key])
            group = self.groups[key] = self.template.from_settings(self.template.settings(), seed)
        return group

    @property
    def seen(self) -> int:  # type: ignore[override]
        return sum(group.seen for group in self.groups.values())

    def picks(self) -> list[Pick[Any]]:
        return [pick for key in sorted(self.groups) for pick in self.groups[key].picks()]

    def settings(self) -> Json:
        return {"method": self.template.method, **self.template.settings()}

    @classmethod
    def from_settings(cls, settings: Json, seed: str) -> Self:
        inner = dict(settings)
        template: Any = UNGROUPED_METHODS[inner.pop("method")].from_settings(inner, seed)
        return cls(template)

    def contents(self) -> Json:
        groups = sorted(self.groups.items())
        return {"groups": [{"key": key, "seen": one.seen, **one.contents()} for key, one in groups]}

    def restore(self, contents: Json, seen: int) -> None:
        for group in contents["groups"]:
            require(type(group["key"]) is str, "a group's key is not text")
            self[group["key"]].restore(group, group["seen"])
        require(self.seen == seen, "its groups do not add up to its count")

    def absorb(self, other: Self, offset: int) -> None:
        for key, group in other.groups.items():
            self[key].absorb(group, offset)
