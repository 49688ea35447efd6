"""Adds filed events to the stored reservoirs. Few rank low enough to reach the database."""

from collections.abc import Iterator, Mapping

from assign.audit import Sampler, tie_break
from assign.audit.events import Event
from assign.audit.filing import Cell
from assign.audit.scope import ranked_within
from assign.services.audit.erased import screened
from assign.services.audit.timelines import Audited
from assign.store.audit import reservoirs
from assign.store.database import Connection

# While reservoirs fill, a batch makes a row for each event, experiment and sampler.
ROWS_PER_WRITE = 20_000

Cells = Mapping[str, Mapping[Cell, list[Event]]]


def sample(
    connection: Connection, audited: Mapping[str, Audited], offered: Cells, counted: Cells
) -> None:
    """`counted` is the part of `offered` that has not come before."""
    covered: dict[reservoirs.Key, tuple[Sampler, list[Event]]] = {}
    received = {}
    for experiment, cells in offered.items():
        for (group, day), events in cells.items():
            new = counted[experiment].get((group, day), [])
            for name, (scope, sampler) in audited[experiment].samplers.items():
                if chosen := scope.covered(events):
                    key = reservoirs.Key(experiment, name, day, group)
                    covered[key] = sampler, chosen
                    received[key] = len({event.id for event in scope.covered(new)})
    rows, sizes, histories = [], {}, []
    texts: dict[int, str] = {}  # While reservoirs fill, each sampler stores the same events.
    for key, (reservoir, threshold) in reservoirs.count(connection, received).items():
        sampler, events = covered[key]
        if contenders := list(_rows(reservoir, sampler, events, threshold, texts)):
            rows += contenders
            sizes[reservoir] = sampler.size
            if sampler.kind == "users":
                users = {str(row["unit"]) for row in contenders}
                histories.append((reservoir, users, sampler.history_cap))
        if len(rows) >= ROWS_PER_WRITE:
            reservoirs.offer(connection, screened(connection, rows), sizes)
            rows, sizes = [], {}
    reservoirs.offer(connection, screened(connection, rows), sizes)
    for history in histories:
        reservoirs.cap_histories(connection, *history)


def _rows(
    reservoir: int,
    sampler: Sampler,
    events: list[Event],
    threshold: float | None,
    texts: dict[int, str],
) -> Iterator[dict[str, object]]:
    by_user = sampler.kind == "users"
    units: set[str] = set()
    worst = float("-inf")
    for event, rank in ranked_within(sampler, events, threshold):
        unit = event.user_id if by_user else event.id
        if len(units) > sampler.size and rank > worst:
            continue  # This batch alone has k+1 better ones.
        units.add(unit)
        worst = max(worst, rank)
        if id(event) not in texts:
            texts[id(event)] = tie_break(event.content())
        yield {
            "reservoir_id": reservoir,
            "unit": unit,
            "event_id": event.id,
            "rank": rank,
            "history_rank": sampler.history_rank(event.id) if by_user else None,
            "user_id": event.user_id,
            "event": texts[id(event)],
        }
