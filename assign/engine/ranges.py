"""Sets of buckets, as lists of disjoint half-open ranges `[start, end)`."""

from collections.abc import Iterable

from assign.engine.hashing import BUCKETS

Ranges = list[tuple[int, int]]


def size(ranges: Ranges) -> int:
    return sum(end - start for start, end in ranges)


def joined(ranges: Iterable[tuple[int, int]]) -> Ranges:
    """The same buckets in the same order, with empty ranges dropped and neighbours fused."""
    result: Ranges = []
    for start, end in ranges:
        if result and result[-1][1] == start:
            result[-1] = (result[-1][0], end)
        elif start < end:
            result.append((start, end))
    return result


def union(*sets: Ranges) -> Ranges:
    """Of sets that do not overlap."""
    return joined(sorted((start, end) for ranges in sets for start, end in ranges))


def complement(ranges: Ranges) -> Ranges:
    edges = [0, *(edge for pair in union(ranges) for edge in pair), BUCKETS]
    return joined(zip(edges[::2], edges[1::2], strict=True))


def intersection(first: Ranges, second: Ranges) -> Ranges:
    overlaps = ((max(a, c), min(b, d)) for a, b in first for c, d in second)
    return union([(start, end) for start, end in overlaps if start < end])


def difference(first: Ranges, second: Ranges) -> Ranges:
    return intersection(first, complement(second))


def take(ranges: Ranges, count: int) -> Ranges:
    """The first `count` buckets in list order, or all of them if there are fewer."""
    taken: Ranges = []
    for start, end in ranges:
        length = min(end - start, count)
        taken.append((start, start + length))
        count -= length
    return joined(taken)


def are_disjoint(ranges: Ranges) -> bool:
    """Whether these are real buckets, none of them listed twice."""
    edges = [0, *(edge for pair in sorted(ranges) for edge in pair), BUCKETS]
    return edges == sorted(edges)
