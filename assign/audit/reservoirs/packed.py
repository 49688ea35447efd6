"""A keyed reservoir as the service stores it: ranks, with references to events kept elsewhere."""

import math
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain, groupby
from operator import attrgetter

import msgspec

from assign.audit.reservoirs.ranks import Sampler

_rank = attrgetter("rank")


class Reference(msgspec.Struct, array_like=True, gc=False):
    rank: float
    id_hash: int
    number: int
    """Of the stored event."""
    times_counted: int
    """Above 1, it reveals a repeat that the counters took for a new event."""
    history_rank: float | None = None
    """In a `users` reservoir, where `rank` is the user's."""


pack: Callable[[list[Reference]], bytes] = msgspec.msgpack.Encoder().encode
unpack: Callable[[bytes], list[Reference]] = msgspec.msgpack.Decoder(list[Reference]).decode


def best(
    sampler: Sampler,
    references: list[Reference],
    parts: Sequence[bytes],
    tie_breaks: Callable[[Collection[int]], Mapping[int, str]],
) -> tuple[list[Reference], float | None]:
    """Those of the k+1 smallest ranks, one for each id, and the last of these ranks.

    `parts` hold more references, packed. `tie_breaks` is asked, by their numbers, about events that
    have one id and one rank.
    """
    by_user = sampler.kind == "users"
    kept: dict[object, Reference] = {}
    ties = []
    ranks, last = 0, None
    likely = (sampler.size * 9 // 8 + 2) * (sampler.history_cap if by_user else 1)
    for each in _by_rank(references, parts, likely):
        if ranks > sampler.size and each.rank != last:
            break
        first = kept.setdefault((each.rank, each.id_hash) if by_user else each.id_hash, each)
        if first is not each:
            first.times_counted += each.times_counted
            if each.rank == first.rank:
                ties.append((first, each.number))
        elif each.rank != last:
            ranks, last = ranks + 1, each.rank
    if ties:
        order = tie_breaks({number for first, rival in ties for number in (first.number, rival)})
        for first, rival in ties:
            first.number = min(first.number, rival, key=lambda number: (order[number], number))
    found = _capped(kept.values(), sampler.history_cap) if by_user else list(kept.values())
    return found, last if ranks > sampler.size else None


def _by_rank(
    references: list[Reference], parts: Sequence[bytes], likely: int
) -> Iterator[Reference]:
    """All of them, sorted. Those past the first `likely` are held and sorted only if reached."""
    lowest, cut, room = references.copy(), math.inf, 2 * likely
    for part in parts:
        lowest += [each for each in unpack(part) if each.rank <= cut]
        if len(lowest) > room:
            lowest.sort(key=_rank)
            cut = lowest[likely].rank
            del lowest[bisect_right(lowest, cut, key=_rank) :]
            room = 2 * len(lowest)
    yield from sorted(lowest, key=_rank)
    if cut < math.inf:
        every = chain(references, chain.from_iterable(map(unpack, parts)))
        yield from sorted([each for each in every if each.rank > cut], key=_rank)


def _capped(references: Iterable[Reference], cap: int) -> list[Reference]:
    return [
        each
        for _, history in groupby(references, _rank)
        for each in sorted(history, key=lambda each: each.history_rank or 0)[: cap + 1]
    ]
