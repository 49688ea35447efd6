"""A keyed reservoir as the service stores it: ranks, with references to events kept elsewhere."""

from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import groupby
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
    references: Iterable[Reference],
    tie_breaks: Callable[[Collection[int]], Mapping[int, str]],
) -> tuple[list[Reference], float | None]:
    """Those of the k+1 smallest ranks, one for each id, and the last of these ranks.

    `tie_breaks` is asked, by their numbers, about events that have one id and one rank.
    """
    by_user = sampler.kind == "users"
    kept: dict[object, Reference] = {}
    ties = []
    ranks, last = 0, None
    for each in sorted(references, key=_rank):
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


def _capped(references: Iterable[Reference], cap: int) -> list[Reference]:
    return [
        each
        for _, history in groupby(references, _rank)
        for each in sorted(history, key=lambda each: each.history_rank or 0)[: cap + 1]
    ]
