"""A draw's report: what the verdicts say about each group, and how far reviewers agree."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from assign.audit import Estimate
from assign.services.fields import Model, Time
from assign.services.reviews.queue import Progress, progress
from assign.services.reviews.reviews import Review, load, require_unsealed
from assign.services.reviews.rulings import disputes_of
from assign.services.reviews.verdicts import visible_verdicts
from assign.services.samples.draws import draw_samples
from assign.services.samples.exports import Format, table_lines
from assign.stats.agreement import Agreement, agreement, leading
from assign.stats.review_rates import MEASURES, Measure, Reviewed
from assign.store.database import Connection, Database
from assign.store.reviews import rulings, seals, verdicts

_RATE_COLUMNS = (
    *("verdict", "measure", "group", "count", "of", "rate", "rate_low", "rate_high"),
    *("baseline", "difference", "difference_low", "difference_high"),
)
_VERDICT_COLUMNS = ("group", "event_id", "user_id", "reviewer", "verdict", "note", "time", "item")
_TIE_COLUMNS = ("unresolved", "least", "most")
_RULING_COLUMNS = ("ruling", "ruled_by", "ruling_note")

# Columns, and pages of rows.
Table = tuple[tuple[str, ...], list[list[dict[str, Any]]]]


class _Said(NamedTuple):
    """About one item. Skips are left out."""

    verdicts: list[str]
    ruling: dict[str, Any] | None


class GroupCoverage(Model):
    received: int
    """The events that the sampler covered."""
    total: float | None
    """Of their values. Null if it is too large, or if some were counted by 0.1.0."""
    has_repeats: bool
    """Events came again after their hold, so `received` and `total` are estimates."""
    drawn: int
    erased: int
    """Drawn as well, and since erased on request. Rates are for everyone else."""
    counted: int
    """The items before the group's first gap, skipped ones included. Rates rest on these."""
    skipped: int
    after_gap: int
    """Items that were reviewed, but are not counted."""
    ruled: int
    """Counted items that a ruling settled."""
    unresolved: int
    """Counted items whose verdicts tie, with no ruling."""


class Rate(Model):
    verdict: str | None
    """Null for the share that was skipped."""
    measure: Measure
    """What it is a share of: items, their absolute value, or their weight by recency."""
    group: str
    count: int
    """The items that are settled on this verdict."""
    of: int
    """The counted items; for a verdict, only those that were not skipped."""
    rate: Estimate | None
    """From 0 to 1, with a 95% interval. Null if `of` is 0. Each unresolved item is split evenly
    among its tied verdicts, and the interval holds whichever of them is right."""
    difference: Estimate | None
    """This rate minus the baseline's."""
    unresolved: int
    """The unresolved items in which this verdict ties."""
    least: float | None
    """The rate if none of them went to this verdict."""
    most: float | None
    """The rate if all of them did."""


class Results(Model):
    baseline: str
    """The first group with a counted item."""
    groups: dict[str, GroupCoverage]
    rates: list[Rate]
    agreement: Agreement | None
    """Null unless some item has two verdicts."""


class Missing(Model):
    verdicts: int
    """Wanted, and not given."""
    unreviewed_items: int
    incomplete_items: int
    """Reviewed, but by fewer reviewers than were wanted."""
    unresolved_items: int
    """Ties with no ruling."""
    outvoted_items: int
    """Other disputes with no ruling, in which the most frequent verdict stands."""


class Look(Model):
    actor: str
    opened: str
    """A page or endpoint that could tell the groups."""
    time: Time
    """The first time."""


class Report(Model):
    review: Review
    progress: Progress
    looks: list[Look]
    """By editors and admins, while the review was blind and open."""
    results: Results | None
    """Null in an open, blind review."""


def read_report(database: Database, draw_id: str) -> Report:
    with database.read() as connection:
        review = load(connection, draw_id)
        done = progress(connection, review)
        looks = _looks(connection, draw_id)
        if review.sealed:
            return Report(review=review, progress=done, looks=looks, results=None)
        rows = verdicts.every(connection, draw_id=draw_id)
        ruled = rulings.by_item(connection, draw_id=draw_id)
    given: defaultdict[str, dict[str, _Said]] = defaultdict(dict)
    for row in rows:
        unit = row.user_id if review.kind == "users" else row.event_id
        said = given[row.group_key].setdefault(unit, _Said([], ruled.get(row.item_id)))
        if row.verdict is not None:
            said.verdicts.append(row.verdict)
    results = _results(database, review, given)
    return Report(review=review, progress=done, looks=looks, results=results)


def read_looks(database: Database, draw_id: str) -> list[Look]:
    with database.read() as connection:
        return _looks(connection, draw_id)


def read_missing(database: Database, draw_id: str) -> Missing:
    """For editors, as it counts disputes."""
    with database.read() as connection:
        done = progress(connection, load(connection, draw_id))
        disputes = disputes_of(connection, draw_id=draw_id)
    return Missing(
        verdicts=done.verdicts_wanted - done.verdicts,
        unreviewed_items=done.items - done.reviewed,
        incomplete_items=done.reviewed - done.complete,
        unresolved_items=disputes.unresolved,
        outvoted_items=disputes.unruled - disputes.unresolved,
    )


def rate_lines(database: Database, draw_id: str, format: Format) -> Iterator[str]:
    return table_lines(*rate_table(read_report(database, draw_id)), format)


def verdict_lines(database: Database, reviewer: str, draw_id: str, format: Format) -> Iterator[str]:
    return table_lines(*verdict_table(database, reviewer, draw_id), format)


def rate_table(report: Report) -> Table:
    require_unsealed(report.review)
    assert report.results
    baseline = {"baseline": report.results.baseline}
    rows = [
        dict(rate) | baseline | _cells("rate", rate.rate) | _cells("difference", rate.difference)
        for rate in report.results.rates
    ]
    return _RATE_COLUMNS + (() if report.review.ties == "first" else _TIE_COLUMNS), [rows]


def verdict_table(database: Database, reviewer: str, draw_id: str) -> Table:
    with database.read() as connection:
        review = load(connection, draw_id)
        require_unsealed(review)
        given = visible_verdicts(connection, review, reviewer)
        ruled = {
            item: {
                "ruling": row["verdict"],
                "ruled_by": row["ruled_by"],
                "ruling_note": row["note"],
            }
            for item, row in rulings.by_item(connection, draw_id=draw_id).items()
        }
    rows = [verdict.model_dump(mode="json") | ruled.get(verdict.item, {}) for verdict in given]
    return _VERDICT_COLUMNS + (() if review.ties == "first" else _RULING_COLUMNS), [rows]


def _looks(connection: Connection, draw_id: str) -> list[Look]:
    return [Look(**row) for row in seals.looks(connection, draw_id)]


def _outcome(said: _Said, review: Review) -> tuple[str, ...]:
    if said.ruling:
        return () if said.ruling["verdict"] is None else (said.ruling["verdict"],)
    found = leading(said.verdicts)
    return found[:1] if review.ties == "first" else tuple(sorted(found))


def _results(
    database: Database, review: Review, given: defaultdict[str, dict[str, _Said]]
) -> Results:
    parts, groups = {}, {}
    for group, drawn in draw_samples(database, review.draw_id).groups.items():
        outcomes = {unit: _outcome(said, review) for unit, said in given[group].items()}
        part = parts[group] = Reviewed.of(drawn, outcomes)
        groups[group] = GroupCoverage(
            received=drawn.received,
            total=drawn.total,
            has_repeats=drawn.has_repeats,
            drawn=len({event.unit for event in drawn.events}),
            erased=drawn.erased,
            counted=len(part.sample.events),
            skipped=part.count(None),
            after_gap=len(outcomes) - len(part.sample.events),
            ruled=sum(bool(given[group][event.unit].ruling) for event in part.sample.events),
            unresolved=len(part.tied()),
        )
    baseline = next((group for group in groups if groups[group].counted), review.groups[0])
    rates = []
    for verdict in (*review.verdicts, None):
        for measure in MEASURES[review.kind]:
            found = {group: part.rate(verdict, measure) for group, part in parts.items()}
            for group, share in found.items():
                base = None if group == baseline else found[baseline]
                skipped = 0 if verdict is None else groups[group].skipped
                rates.append(
                    Rate(
                        verdict=verdict,
                        measure=measure,
                        group=group,
                        count=parts[group].count(verdict),
                        of=groups[group].counted - skipped,
                        rate=share.estimate if share else None,
                        difference=share.minus(base) if share and base else None,
                        unresolved=0 if verdict is None else len(parts[group].tied(verdict)),
                        least=share.least.value if share else None,
                        most=share.most.value if share else None,
                    )
                )
    agreed = agreement(said.verdicts for units in given.values() for said in units.values())
    return Results(baseline=baseline, groups=groups, rates=rates, agreement=agreed)


def _cells(name: str, estimate: Estimate | None) -> dict[str, float]:
    if estimate is None:
        return {}
    return {name: estimate.value, f"{name}_low": estimate.low, f"{name}_high": estimate.high}
