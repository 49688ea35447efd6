"""Which buckets each group owns, and how that changes while moving the fewest users."""

from collections.abc import Mapping, Sequence
from fractions import Fraction

from assign.engine import ranges
from assign.engine.hashing import BUCKETS
from assign.engine.ranges import Ranges
from assign.errors import Conflict, Invalid

Weights = Mapping[str, float]
Allocation = dict[str, Ranges]


def shares(weights: Weights) -> dict[str, Fraction]:
    # Through its text, 0.1 is one tenth and not the nearest binary fraction.
    exact = {key: Fraction(str(weight)) for key, weight in weights.items()}
    total = sum(exact.values())
    if not total:
        raise Invalid("at least one group needs a weight above 0", field="groups")
    return {key: weight / total for key, weight in exact.items()}


def allocate(weights: Weights) -> Allocation:
    """Consecutive ranges, in the order of `weights`."""
    allocation: Allocation = {}
    start, cumulative = 0, Fraction(0)
    for key, share in shares(weights).items():
        cumulative += share
        end = int(cumulative * BUCKETS)
        if share and start == end:
            raise Invalid(
                f"the weight of {key!r} is under one millionth of the total, so it would get no "
                "users; raise it or make it 0",
                field="groups",
            )
        allocation[key] = ranges.joined([(start, end)])
        start = end
    return allocation


def fits(allocation: Allocation, weights: Weights) -> bool:
    """Whether each bucket has one owner and each group has its share, to within rounding."""
    owned = [pair for group_ranges in allocation.values() for pair in group_ranges]
    return (
        allocation.keys() == weights.keys()
        and ranges.are_disjoint(owned)
        and ranges.size(owned) == BUCKETS
        and all(
            abs(ranges.size(allocation[key]) - share * BUCKETS) < 1
            for key, share in shares(weights).items()
        )
    )


def reallocate(current: Allocation, weights: Weights) -> Allocation:
    """Hands over only surplus buckets, which is the least that the new weights allow.

    Among equally small moves it prefers those towards a fresh allocation, so ranges stay few.
    """
    fresh = allocate(weights)
    if fits(current, weights):
        return {key: current[key] for key in weights}
    kept = {key: _pick(current.get(key, []), fresh[key], ranges.size(fresh[key])) for key in fresh}
    free = ranges.complement(ranges.union(*kept.values()))
    for key, wanted in fresh.items():
        gained = _pick(free, wanted, ranges.size(wanted) - ranges.size(kept[key]))
        kept[key] = ranges.union(kept[key], gained)
        free = ranges.difference(free, gained)
    return kept


def _pick(pool: Ranges, preferred: Ranges, count: int) -> Ranges:
    ordered = ranges.intersection(pool, preferred) + ranges.difference(pool, preferred)
    return ranges.take(ordered, count)


def moved_buckets(before: Allocation, after: Allocation) -> int:
    staying = (ranges.intersection(before[key], after[key]) for key in before.keys() & after.keys())
    return BUCKETS - sum(map(ranges.size, staying))


def resize_in_layer(
    owned: Ranges, taken_by_others: Ranges, count: int, preferred: Sequence[tuple[int, int]] = ()
) -> Ranges:
    """Ranges are listed in the order they were gained, so ramping down undoes ramping up.

    It grows first into those of `preferred` that are free.
    """
    available = list(owned)
    for pair in (*preferred, (0, BUCKETS)):
        available += ranges.difference([pair], available + taken_by_others)
    if ranges.size(available) < count:
        raise Conflict(
            f"the layer has room for {100 * ranges.size(available) / BUCKETS:g}% of traffic",
            field="traffic",
            code="layer_full",
        )
    return ranges.take(available, count)
