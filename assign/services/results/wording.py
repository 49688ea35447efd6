"""Results in plain sentences, which the API, the command line and the pages share."""

from collections.abc import Iterator, Sequence

from assign.audit.events.event import from_microseconds
from assign.services.config.unit_nouns import Noun, unit_noun
from assign.services.results.report import Alarm, LeftOut, MetricResults
from assign.stats.conclusion import Conclusion, Finding
from assign.store.results.kept_events import Name

PENDING = "The first results are being computed."
NO_METRICS = "It has no metrics yet: name a goal to see who won."
ALARMS: dict[Alarm, str] = {
    "mismatches": "No verdict: some exposures named another group than the salt gives.",
    "uneven_split": "No verdict: the groups' sizes are too far from their weights to trust.",
}
# Less is not worth a reader's time.
MIN_CUPED_GAIN = 0.01


def no_units(unit: str) -> str:
    return f"No {unit_noun(unit).many} have been exposed yet."


def opening_sentence(
    conclusion: Conclusion, metrics: Sequence[MetricResults], *, is_holdout: bool = False
) -> str:
    by_key = {metric.key: metric for metric in metrics}

    def effect(finding: Finding) -> str:
        who = "being in the experiments" if is_holdout else finding.group
        return f"{who} {_effect(by_key[finding.metric], finding.group)}"

    if conclusion.outcome == "ship":
        win = next(each for each in conclusion.wins if each.group == conclusion.group)
        return f"{'They help' if is_holdout else 'Ship it'}: {effect(win)}."
    if conclusion.outcome == "harm":
        first, *others = conclusion.harms
        more = f", and {len(others):,} more of the comparisons went the wrong way" if others else ""
        return f"{'They do' if is_holdout else 'It does'} harm: {effect(first)}{more}."
    if bound := conclusion.bound:
        size = f"{bound.size:,.2%}" if bound.is_lift else amount(bound.size)
        goals = [metric.name for metric in metrics if metric.role == "goal"]
        return f"No effect larger than {size} on {goals[0] if len(goals) == 1 else 'any goal'}."
    if conclusion.outcome == "no_goal":
        if not any(metric.comparisons for metric in metrics):
            return "It has one group, so there is nothing to compare."
        return "It has no goal, so nothing can win: name one to get a verdict."
    if conclusion.outcome == "too_little_data":
        return "It ended with too little data for a verdict."
    days = conclusion.days
    how_long = f" for about {Noun('more day', 'more days').counted(days)}" if days else ""
    if conclusion.doubts:
        metric, group = conclusion.doubts[0]
        why = f"{by_key[metric].name} looks worse in {group}, but has too little data to tell"
    else:
        verdicts = {c.verdict for m in metrics if m.role == "goal" for c in m.comparisons.values()}
        why = (
            "no goal is decided yet" if "undecided" in verdicts else "there is too little data yet"
        )
    return f"Keep going{how_long}: {why}."


def _effect(metric: MetricResults, group: str) -> str:
    found = metric.comparisons[group]
    verb = "raises" if (found.difference or 0) > 0 else "lowers"
    if found.lift is not None:
        size, ends = f"{abs(found.lift):,.2%}", map(lift, (found.low, found.high))
    else:
        size = amount(abs(found.difference or 0))
        ends = map(signed, (found.difference_low, found.difference_high))
    return f"{verb} {metric.name} by {size} (from {' to '.join(ends)})"


def lift(fraction: float | None) -> str:
    return "" if fraction is None else f"{fraction:+,.2%}".replace("-", "−")


def amount(number: float) -> str:
    text = f"{number:,.0f}" if abs(number) >= 1_000 else f"{number:.4g}"
    return text.replace("-", "−", int(number < 0))


def signed(number: float | None) -> str:
    return "" if number is None else "+" * (number > 0) + amount(number)


def left_out_notes(left_out: LeftOut, unit: str) -> Iterator[str]:
    for count, why in (
        (left_out.several_groups, "in more than one group"),
        (left_out.after_end, "first exposed after the end"),
    ):
        if count:
            were, are = ("was", "is") if count == 1 else ("were", "are")
            yield f"{unit_noun(unit).counted(count)} {were} {why}, and {are} left out."
    for count, cause in ((left_out.pruned, "by retention"), (left_out.erased, "on request")):
        if count:
            yield f"{Noun('exposure was', 'exposures were').counted(count)} deleted {cause}."


def metric_notes(metric: MetricResults, unit: str, is_over: bool) -> Iterator[str]:
    noun = unit_noun(unit)
    for key, group in metric.groups.items():
        if group.is_dominated:
            yield (
                f"One {noun.one} holds {group.largest_share:.0%} of {metric.name} in {key}: "
                f"{amount(group.largest)} of {amount(group.total)}. A cap would limit its weight."
            )
    if waiting := sum(group.open_windows for group in metric.groups.values()):
        why = "was cut short by the end" if is_over else "is still open"
        yield f"{metric.name} leaves out {noun.counted(waiting)} whose window {why}."
    if metric.cuped_gain >= MIN_CUPED_GAIN:
        yield (
            f"CUPED removed {metric.cuped_gain:.0%} of the variance of {metric.name}, by what "
            f"{noun.many} did before their exposure."
        )


def event_note(
    event: str, seen: Name | None, first_day_start: int, legacy_until: int, unit: str
) -> Iterator[str]:
    """If its events are missing for some of the time since that first day of exposures.

    Those that 0.1.0 took in, up to `legacy_until`, were neither kept nor seen.
    """
    if not seen or seen.first_kept is None or seen.last_kept is None:
        yield f"No “{event}” event has been kept. Send some, or load earlier ones."
    elif seen.last_kept < first_day_start:
        yield (
            f"The last “{event}” event is of {_day(seen.last_kept)}, before any "
            f"{unit_noun(unit).one} was exposed on {_day(first_day_start)}, so none counts."
        )
    elif (
        max(seen.first_seen, first_day_start) < seen.first_kept
        or first_day_start <= legacy_until < seen.first_kept
    ):
        yield (
            f"“{event}” events are kept only from {_day(seen.first_kept)}, as no metric read the "
            "earlier ones. Load those to fill in the past."
        )


def stopped_events_note(event: str, last_kept: int) -> str:
    return (
        f"No “{event}” event is later than {_day(last_kept)}, though windows that count ran on "
        "past then. If data is missing, their units' numbers are too low."
    )


def outdated_note(name: str) -> str:
    return f"The loaded sums do not have {name} as it is defined now. Load new ones."


def _day(microseconds: int) -> str:
    moment = from_microseconds(microseconds)
    return f"{moment.day} {moment:%b %Y}"
