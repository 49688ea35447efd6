"""Which sample is wanted, and how rows get into its reservoirs."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from assign.audit import (
    DEFAULT_HISTORY_CAP,
    AlgorithmL,
    AlgorithmR,
    Grouped,
    KeyedReservoir,
    Kind,
    Reservoir,
    Sampler,
    UserReservoir,
    WeightedReservoir,
    new_seed,
)
from assign.errors import Invalid

_ROLES = ("id", "user", "weight", "time", "group_by")


@dataclass(frozen=True)
class Plan:
    """With `id` or `user` the sample is keyed, as the service's are; otherwise it is by position.

    `id`, `user`, `weight`, `time` and `group_by` name columns. `half_life` is in seconds.
    """

    size: int
    seed: str = field(default_factory=new_seed)
    id: str | None = None
    user: str | None = None
    weight: str | None = None
    time: str | None = None
    half_life: float | None = None
    group_by: str | None = None
    history_cap: int | None = None
    algorithm: Literal["l", "r"] | None = None

    def __post_init__(self) -> None:
        if (self.time is None) != (self.half_life is None):
            raise Invalid("--time and --half-life go together")
        if self.time is not None and self.id is None:
            raise Invalid("a recent sample needs --id as well as --time")
        if sum(column is not None for column in (self.user, self.weight, self.time)) > 1:
            raise Invalid("choose one of --user, --weight and --time")
        if self.history_cap is not None and self.user is None:
            raise Invalid("--history-cap needs --user")
        if self.algorithm and (self.is_keyed or self.weight is not None):
            raise Invalid("--algorithm is for samples without --id, --user or --weight")
        if not self.seed:
            raise Invalid("must not be empty", field="seed")
        self.reservoir(self.seed)

    @property
    def is_keyed(self) -> bool:
        return self.id is not None or self.user is not None

    @property
    def columns(self) -> dict[str, str]:
        return {role: name for role in _ROLES if (name := getattr(self, role)) is not None}

    def reservoir(self, seed: str) -> Reservoir[Any]:
        one = self._ungrouped(seed)
        return one if self.group_by is None else Grouped(one)

    def _ungrouped(self, seed: str) -> Reservoir[Any]:
        if self.user is not None:
            cap = DEFAULT_HISTORY_CAP if self.history_cap is None else self.history_cap
            return UserReservoir(Sampler("users", self.size, seed, history_cap=cap))
        if self.id is not None:
            kind: Kind = "weighted" if self.weight else "recent" if self.time else "uniform"
            return KeyedReservoir(Sampler(kind, self.size, seed, self.half_life))
        if self.weight is not None:
            return WeightedReservoir(self.size, seed)
        return (AlgorithmR if self.algorithm == "r" else AlgorithmL)(self.size, seed)


def by_group(reservoir: Reservoir[Any]) -> dict[str, Any]:
    """Each group's reservoir. A sample that is not grouped has the one group ""."""
    return reservoir.groups if isinstance(reservoir, Grouped) else {"": reservoir}


def of_group(reservoir: Reservoir[Any], key: str) -> Any:
    return reservoir[key] if isinstance(reservoir, Grouped) else reservoir


class LooseRow(NamedTuple):
    group: str
    position: int
    item: str
    id: str | None
    user: str | None
    weight: float | None
    time: float | None


def add_loose_rows(whole: Reservoir[Any], rows: list[LooseRow], offset: int) -> None:
    for group, position, item, id, user, weight, time in rows:
        reservoir, position = of_group(whole, group), position + offset
        if user is not None:
            reservoir.add_one(id, item, user_id=user, position=position)
        elif id is not None:
            reservoir.add_one(id, item, value=weight, time=time, position=position)
        elif weight is not None:
            reservoir.add(item, weight, position=position)
        else:
            reservoir.add(item, position=position)
