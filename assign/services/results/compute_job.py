"""Computes a subject's results, from the store's data or from loaded sums, and stores them."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec
from pydantic import TypeAdapter

from assign.audit.events.event import (
    DAY_MICROSECONDS,
    DAY_SECONDS,
    MICROSECONDS,
    from_microseconds,
    to_microseconds,
)
from assign.services.ingest.timelines import load_audited
from assign.services.results import alarms, decisions, wording
from assign.services.results.metric_events import keep_held_events
from assign.services.results.metric_figures import analyse_rows
from assign.services.results.phases_and_holdouts import Address, Subject, find_subject
from assign.services.results.plans import PhasePlan, holdout_plan, phase_plan
from assign.services.results.report import (
    Alarm,
    Figures,
    Finding,
    LeftOut,
    MetricResults,
    Segment,
    State,
)
from assign.stats import conclusion
from assign.stats.conclusion import Progress
from assign.store.config import records
from assign.store.database import Connection, Database
from assign.store.health import counts
from assign.store.results import changes, figures, kept_events
from assign.store.results.figures import Basis
from assign.store.results.kept_events import Name
from assign.store.results.sums_question import AFTER_END, SEVERAL_GROUPS, Question, Row

# The pace of new units is that of so many days.
RECENT_DAYS = 7
# With no new data, figures are redone this often while windows close: a part of the window's
# length, within limits. Otherwise they are redone daily, for the days that are left.
LOOKS_PER_WINDOW = 24
LOOK_SECONDS = (10, 3_600)

SEGMENTS = TypeAdapter(dict[str, list[Segment]])


@dataclass(frozen=True)
class Setting:
    """All that results need beside the sums, as it stood at one moment."""

    subject: Subject
    now: datetime
    as_of: datetime
    version: int
    question: Question
    plan: PhasePlan
    shares: dict[str, float] | None
    """None if they have changed, so that no split can be called uneven."""
    counters: Any
    names: dict[str, Name]
    legacy_until: int
    """The time of the newest event that 0.1.0 took in for it. Negative if there was none."""
    loaded: list[Row] | None

    @property
    def ends_at(self) -> datetime | None:
        end = self.question.end
        return None if end is None else from_microseconds(end)

    @property
    def is_over(self) -> bool:
        return bool(self.ends_at and self.ends_at <= self.as_of)


def read_setting(connection: Connection, subject: Subject) -> Setting:
    now, (name, phase) = records.clock(connection), subject.key
    text = figures.sums(connection, subject.key)
    loaded = msgspec.json.decode(text, type=list[Row]) if text else None
    as_of = datetime.fromtimestamp(loaded[0].as_of, UTC) if loaded else now
    shares: dict[str, float] | None
    if subject.is_holdout:
        roles = list(subject.roles.values())
        plan, shares = holdout_plan(connection, subject.address.key, subject.experiments, roles)
        legacy_until = -1.0
    else:
        [experiment] = subject.experiments
        plan = phase_plan(connection, experiment, phase, as_of)
        shares = experiment.phases[phase - 1].shares
        legacy_until = load_audited(connection, [name])[name].timeline.legacy_until
    return Setting(
        subject=subject,
        now=now,
        as_of=as_of,
        version=changes.version(connection),
        question=subject.question(connection, now),
        plan=plan,
        shares=shares,
        counters=counts.counters(connection, [name]).get(subject.key),
        names=kept_events.names(connection, subject.events),
        legacy_until=to_microseconds(legacy_until),
        loaded=loaded,
    )


def compute(database: Database, address: Address, wanted_at: datetime | None = None) -> None:
    """Unless figures that were begun since `wanted_at` are stored by now."""
    from assign.store.results.sums_runner import run_sums  # SQLGlot is slow to load.

    with database.read() as connection:
        subject = find_subject(connection, address)
        stored = figures.bases(connection, subject.key).get(subject.key)
        is_new = (
            stored and wanted_at and wanted_at < stored.computed_at <= records.clock(connection)
        )
    if stored and is_new and stored.config == subject.config:
        return
    keep_held_events(database, subject.events)
    with database.read() as connection:
        setting = read_setting(connection, subject := find_subject(connection, address))
        is_final = bool(stored) and _has_outlived_its_data(connection, setting)
        stop = figures.decision(connection, subject.key)
    if is_final:
        with database.write(incidental=True, gives_way=True) as connection:
            figures.renew(connection, subject.key, _basis(setting, []))
            last = figures.document(connection, subject.key, "figures")
            decisions.settle(connection, subject.key, stop, last)
        return
    rows = setting.loaded or (run_sums(database, setting.question) if subject.roles else [])
    found, segments = work_out(setting, rows)
    documents = {
        "state": found.model_dump_json(include=set(State.model_fields)),
        "figures": found.model_dump_json(),
        "segments": SEGMENTS.dump_json(segments).decode(),
    }
    with database.write(incidental=True, gives_way=True) as connection:
        figures.put(connection, subject.key, _basis(setting, rows), **documents)
        decisions.settle(connection, subject.key, stop, documents["figures"])


def work_out(setting: Setting, rows: list[Row]) -> tuple[Figures, dict[str, list[Segment]]]:
    subject, plan, counters = setting.subject, setting.plan, setting.counters
    current = {(metric.key, metric.definition) for metric in setting.question.metrics}
    usable = [row for row in rows if (row.metric, row.definition) in current]
    analyses, metrics, segments = analyse_rows(subject, plan, usable)
    # Every metric's rows have all the units.
    days = [row for row in rows if not row.segment and row.metric == rows[0].metric]
    exposed = Counter[str]()
    for row in days:
        exposed[row.group] += row.units + row.open_windows
    is_of_store = counters and not setting.loaded
    left_out = LeftOut(
        several_groups=exposed.pop(SEVERAL_GROUPS, 0),
        after_end=exposed.pop(AFTER_END, 0),
        pruned=counters.pruned_exposures if is_of_store else 0,
        erased=counters.erased_exposures if is_of_store else 0,
    )
    concluded = conclusion.conclude(analyses, plan.plan, _progress(setting, days))
    outcome: Any = concluded.outcome
    if not metrics:
        sentence, exposed = wording.NO_METRICS, Counter(counters.users if counters else {})
    elif not days and not left_out.pruned:
        outcome, sentence = "no_units", wording.no_units(subject.unit)
    else:
        sentence = wording.opening_sentence(concluded, metrics, is_holdout=subject.is_holdout)
    found = Figures(
        as_of=setting.as_of,
        outcome=outcome,
        sentence=sentence,
        group=concluded.group,
        days=concluded.days if days else None,
        wins=_findings(concluded.wins, metrics),
        harms=_findings(concluded.harms, metrics),
        doubts=_findings(concluded.doubts, metrics),
        source="warehouse" if setting.loaded else "store",
        phase=subject.key[1],
        unit=subject.unit,
        control=plan.control,
        units={key: exposed[key] for key in (plan.control, *plan.treatments)},
        left_out=left_out,
        metrics=metrics,
        plan=plan,
        notes=[*wording.left_out_notes(left_out, subject.unit), *_notes(setting, metrics, usable)],
    )
    return alarms.withheld(found, _alarm(setting, exposed)), segments


def _alarm(setting: Setting, exposed: Counter[str]) -> Alarm | None:
    if setting.shares is None:
        return None
    of_sums = alarms.split_alarm(exposed, setting.shares) if setting.loaded else None
    return alarms.health_alarm(setting.counters, setting.shares) or of_sums


def _findings(named: tuple[conclusion.Finding, ...], metrics: list[MetricResults]) -> list[Finding]:
    by_key, findings = {metric.key: metric for metric in metrics}, []
    for key, group in named:
        interval = by_key[key].comparisons[group].model_dump(include={"lift", "low", "high"})
        findings.append(Finding(metric=key, role=by_key[key].role, group=group, **interval))
    return findings


def _notes(setting: Setting, metrics: list[MetricResults], rows: list[Row]) -> Iterator[str]:
    unit = setting.subject.unit
    if setting.loaded:
        covered = {row.metric for row in rows}
        yield from (wording.outdated_note(each.name) for each in metrics if each.key not in covered)
    elif rows:
        start = min(row.day for row in rows if not row.segment) * DAY_MICROSECONDS
        for event in sorted(setting.subject.events):
            seen = setting.names.get(event)
            yield from wording.event_note(event, seen, start, setting.legacy_until, unit)
        yield from sorted(_events_that_stopped(setting, rows))
    for metric in metrics:
        yield from wording.metric_notes(metric, unit, setting.is_over)


def _events_that_stopped(setting: Setting, rows: list[Row]) -> set[str]:
    """As a file's do. The clock has closed the last windows, which the file may not have seen."""
    notes = set()
    for metric in setting.question.metrics:
        own = [row.day for row in rows if row.metric == metric.key and row.units]
        for part in metric.parts:
            name = setting.names.get(part.event)
            last = name.last_kept if name and part.window and own else None
            if last and last + DAY_MICROSECONDS < max(own) * DAY_MICROSECONDS + part.wait:
                notes.add(wording.stopped_events_note(part.event, last))
    return notes


def _progress(setting: Setting, days: list[Row]) -> Progress:
    now, began = setting.as_of.timestamp() / DAY_SECONDS, setting.plan.began_at
    recent = [row for row in days if row.day >= int(now) - RECENT_DAYS]
    start: float = max(int(now) - RECENT_DAYS, min((row.day for row in days), default=0))
    if began and int(began.timestamp() / DAY_SECONDS) == start:
        start = began.timestamp() / DAY_SECONDS
    pace = sum(row.units + row.open_windows for row in recent) / max(now - start, 1 / 24)
    days_left = setting.ends_at.timestamp() / DAY_SECONDS - now if setting.ends_at else None
    return Progress(pace, days_left, setting.is_over)


def _basis(setting: Setting, rows: list[Row]) -> Basis:
    now, end = setting.now, setting.ends_at
    if setting.is_over or setting.loaded:
        return Basis(now, setting.version, setting.subject.config, end, None, None)
    ripens_at = due_at = min(now + timedelta(days=1), end or datetime.max.replace(tzinfo=UTC))
    for metric in setting.question.metrics:
        own = [r.day for r in rows if r.open_windows and r.metric == metric.key and not r.segment]
        if own:
            wait = max(part.wait for part in metric.parts) / MICROSECONDS
            first_closing = datetime.fromtimestamp(min(own) * DAY_SECONDS + wait, UTC)
            pause = min(max(wait / LOOKS_PER_WINDOW, LOOK_SECONDS[0]), LOOK_SECONDS[1])
            ripens_at = min(ripens_at, first_closing)
            due_at = min(due_at, max(first_closing, now + timedelta(seconds=pause)))
    return Basis(now, setting.version, setting.subject.config, end, ripens_at, due_at)


def _has_outlived_its_data(connection: Connection, setting: Setting) -> bool:
    """The last figures of a finished phase stay when retention takes its exposures."""
    if setting.loaded or not setting.is_over or not setting.counters:
        return False
    last = Figures.model_validate_json(figures.document(connection, setting.subject.key, "figures"))
    was_over = bool(last.as_of and setting.ends_at and last.as_of >= setting.ends_at)
    is_pruned = setting.counters.pruned_exposures > last.left_out.pruned
    return was_over and is_pruned and last.source == "store"
