"""Puts attributed events into their reservoirs, and counts them."""

import math
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial

from mmh3 import hash64

from assign.audit import Sampler, tie_break
from assign.audit.events.attribution import Cell
from assign.audit.events.sampler_scope import SamplerScope, ranked_within
from assign.audit.reservoirs.packed import Reference, best
from assign.services.ingest.timelines import Audited
from assign.store.database import Connection
from assign.store.ingest import events
from assign.store.ingest.events import StoredEvent
from assign.store.samples import reservoirs
from assign.store.samples.reservoirs import Key, Reservoir

# Reservoirs fill in step. Those that do not fit are merged when they next gain an event.
REFERENCES_MERGED_PER_WRITE = 60_000

Cells = Mapping[Cell, list[StoredEvent]]


def sample(connection: Connection, audited: Mapping[str, Audited], cells: Cells) -> None:
    offers = {
        Key(*cell, name): (sampler, covered)
        for cell, filed in cells.items()
        for name, (scope, sampler) in audited[cell[0]].samplers.items()
        if (covered := covered_by(scope, filed))
    }
    if not offers:
        return
    stored = reservoirs.of_keys(connection, offers)
    gains = {key: offer(stored[key], *each) for key, each in offers.items()}
    room = REFERENCES_MERGED_PER_WRITE
    for key in sorted(offers, key=lambda key: -stored[key].unmerged):
        reservoir, sampler = stored[key], offers[key][0]
        count = reservoir.merged + reservoir.unmerged
        if room > 0 and count > 2 * max(reservoir.merged, sampler.size + 1):
            room -= count
            every = reservoirs.references(connection, [reservoir.id]) + gains[key]
            gains[key], reservoir.threshold = merge(connection, sampler, every)
            reservoir.merged, reservoir.unmerged = len(gains[key]), 0
            reservoirs.empty(connection, [reservoir.id])
    reservoirs.save(connection, [(stored[key], gains[key]) for key in offers])


def covered_by(scope: SamplerScope, filed: list[StoredEvent]) -> list[StoredEvent]:
    return filed if scope.covers_all else [each for each in filed if scope.covers(each.event)]


def offer(reservoir: Reservoir, sampler: Sampler, filed: list[StoredEvent]) -> list[Reference]:
    """Counts them in, and gives the references of those that may be in the sample."""
    counted = [each.event.value for each in filed if each.is_counted]
    values = [value for value in counted if value is not None]
    reservoir.received += len(counted)
    if reservoir.valued is not None and reservoir.zeros is not None:
        reservoir.valued += len(values)
        reservoir.zeros += values.count(0)
    if reservoir.total is not None:
        values += reservoir.total, reservoir.total_rest
        reservoir.total = None
        with suppress(OverflowError):
            reservoir.total = total = math.fsum(values)
            reservoir.total_rest = math.fsum([*values, -total])
    found = _contenders(sampler, filed, reservoir.threshold)
    reservoir.unmerged += len(found)
    return found


def merge(
    connection: Connection,
    sampler: Sampler,
    references: list[Reference],
    parts: Sequence[bytes] = (),
) -> tuple[list[Reference], float | None]:
    return best(sampler, references, parts, partial(_tie_breaks, connection))


def _contenders(
    sampler: Sampler, filed: list[StoredEvent], threshold: float | None
) -> list[Reference]:
    by_user = sampler.kind == "users"
    return [
        Reference(
            rank,
            hash64(id := (each := filed[index]).event.id)[0],
            each.number,
            1 if each.is_counted else 0,
            sampler.history_rank(id) if by_user else None,
        )
        for index, rank in ranked_within(sampler, [each.event for each in filed], threshold)
    ]


def _tie_breaks(connection: Connection, numbers: Collection[int]) -> dict[int, str]:
    """An erased event keeps its place against any other."""
    found = events.load(connection, numbers)
    return {n: tie_break(found[n].event.content()) if n in found else "" for n in numbers}
