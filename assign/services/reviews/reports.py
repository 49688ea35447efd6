"""A draw's report: what the verdicts say about each group, and how far reviewers agree."""

from collections import defaultdict
from collections.abc import Iterator

from assign.audit import Estimate, difference
from assign.services.fields import Model
from assign.services.reviews.queue import Progress, progress
from assign.services.reviews.reviews import Review, get_review, load, require_unsealed
from assign.services.reviews.verdicts import list_verdicts
from assign.services.samples.draws import draw_samples
from assign.services.samples.exports import Format, table_lines
from assign.stats.agreement import Agreement, agreement, settle
from assign.stats.review_rates import MEASURES, Measure, Reviewed
from assign.store.database import Database
from assign.store.reviews import verdicts

_RATE_COLUMNS = (
    *("verdict", "measure", "group", "count", "of", "rate", "rate_low", "rate_high"),
    *("baseline", "difference", "difference_low", "difference_high"),
)
_VERDICT_COLUMNS = ("group", "event_id", "user_id", "reviewer", "verdict", "note", "time", "item")


class GroupCoverage(Model):
    received: int
    """The events that the sampler covered."""
    drawn: int
    erased: int
    """Drawn as well, and since erased on request. Rates are for everyone else."""
    counted: int
    """The items before the group's first gap, skipped ones included. Rates rest on these."""
    skipped: int
    after_gap: int
    """Items that were reviewed, but are not counted."""


class Rate(Model):
    verdict: str | None
    """Null for the share that was skipped."""
    measure: Measure
    """What it is a share of: items, their absolute value, or their weight by recency."""
    group: str
    count: int
    of: int
    """The counted items; for a verdict, only those that were not skipped."""
    rate: Estimate | None
    """From 0 to 1, with a 95% interval. Null if `of` is 0."""
    difference: Estimate | None
    """This rate minus the baseline's."""


class Results(Model):
    baseline: str
    """The first group with a counted item."""
    groups: dict[str, GroupCoverage]
    rates: list[Rate]
    agreement: Agreement | None
    """Null unless some item has two verdicts."""


class Report(Model):
    review: Review
    progress: Progress
    results: Results | None
    """Null in an open, blind review."""


def read_report(database: Database, draw_id: str) -> Report:
    with database.read() as connection:
        review = load(connection, draw_id)
        done = progress(connection, review)
        if review.sealed:
            return Report(review=review, progress=done, results=None)
        rows = verdicts.every(connection, draw_id=draw_id)
    given: defaultdict[str, dict[str, list[str]]] = defaultdict(dict)
    for row in rows:
        unit = row.user_id if review.kind == "users" else row.event_id
        said = given[row.group_key].setdefault(unit, [])
        if row.verdict is not None:
            said.append(row.verdict)
    return Report(review=review, progress=done, results=_results(database, review, given))


def rate_lines(database: Database, draw_id: str, format: Format) -> Iterator[str]:
    report = read_report(database, draw_id)
    require_unsealed(report.review)
    assert report.results
    baseline = {"baseline": report.results.baseline}
    rows = [
        dict(rate) | baseline | _cells("rate", rate.rate) | _cells("difference", rate.difference)
        for rate in report.results.rates
    ]
    return table_lines(_RATE_COLUMNS, [rows], format)


def verdict_lines(database: Database, reviewer: str, draw_id: str, format: Format) -> Iterator[str]:
    require_unsealed(get_review(database, draw_id))
    given = list_verdicts(database, reviewer, draw_id)
    return table_lines(_VERDICT_COLUMNS, [[v.model_dump(mode="json") for v in given]], format)


def _results(
    database: Database, review: Review, given: defaultdict[str, dict[str, list[str]]]
) -> Results:
    parts, groups = {}, {}
    for group, drawn in draw_samples(database, review.draw_id).groups.items():
        outcomes = {unit: settle(said) for unit, said in given[group].items()}
        part = parts[group] = Reviewed.of(drawn, outcomes)
        groups[group] = GroupCoverage(
            received=drawn.received,
            drawn=len({event.unit for event in drawn.events}),
            erased=drawn.erased,
            counted=len(part.sample.events),
            skipped=part.count(None),
            after_gap=len(outcomes) - len(part.sample.events),
        )
    baseline = next((group for group in groups if groups[group].counted), review.groups[0])
    rates = []
    for verdict in (*review.verdicts, None):
        for measure in MEASURES[review.kind]:
            found = {group: part.rate(verdict, measure) for group, part in parts.items()}
            for group, rate in found.items():
                base = None if group == baseline else found[baseline]
                skipped = 0 if verdict is None else groups[group].skipped
                rates.append(
                    Rate(
                        verdict=verdict,
                        measure=measure,
                        group=group,
                        count=parts[group].count(verdict),
                        of=groups[group].counted - skipped,
                        rate=rate,
                        difference=difference(rate, base) if rate and base else None,
                    )
                )
    agreed = agreement(said for units in given.values() for said in units.values())
    return Results(baseline=baseline, groups=groups, rates=rates, agreement=agreed)


def _cells(name: str, estimate: Estimate | None) -> dict[str, float]:
    if estimate is None:
        return {}
    return {name: estimate.value, f"{name}_low": estimate.low, f"{name}_high": estimate.high}
