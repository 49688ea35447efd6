"""Rows that travel one by one, as their group has too few in a partition to repay a reservoir."""

from typing import Any, NamedTuple

from assign.audit import Reservoir
from assign.files.sampling.plan import of_group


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
