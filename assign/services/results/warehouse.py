"""Results from a team's own warehouse: the query to run there, and loading what it answers."""

import math
from collections import Counter
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

import msgspec
from pydantic import Field

from assign.audit.events.event import DAY_SECONDS, MAX_SECONDS_AHEAD, MICROSECONDS
from assign.engine.exposures import HELD_OUT, INCLUDED
from assign.errors import Conflict, Invalid
from assign.server.worker import Worker
from assign.services.config import catalog
from assign.services.config.records import Experiment
from assign.services.fields import Model
from assign.services.results.compute_job import compute
from assign.services.results.phases_and_holdouts import Address, Kind, Subject, find_subject
from assign.services.results.reading import read_holdout_results, read_results
from assign.services.results.report import FreshQuery, Results, ResultsQuery
from assign.store.config import records
from assign.store.database import Connection, Database
from assign.store.ingest import writer_lock
from assign.store.results import changes, figures
from assign.store.results.sums_question import AFTER_END, SEVERAL_GROUPS, Question, Row

DialectName = Literal["clickhouse", "duckdb", "postgres", "sqlite"]

_AGAIN = "Print the query again, and run that"
# A spreadsheet may have rounded each sum to six digits.
_ROUNDING = 1e-4


class PhaseQuery(Model):
    phase: Annotated[int, Field(ge=1)] | None = None
    """The current one, by default."""


class DialectQuery(Model):
    dialect: DialectName


class SqlQuery(DialectQuery, PhaseQuery):
    pass


class Sql(Model):
    sql: str
    """It reads the tables `exposures` and `events`, and for a holdout `holdout_members`."""


class LoadedSums(Model):
    rows: Annotated[list[dict[str, Any]], Field(min_length=1)]
    """All of the query's rows, each with all of its columns. They name their phase."""


def warehouse_sql(worker: Worker, key: str, query: SqlQuery) -> Sql:
    address = Address("experiment", key, query.phase)
    return Sql(sql=worker.results.run(write_sql, address, query.dialect))


def holdout_sql(worker: Worker, key: str, query: DialectQuery) -> Sql:
    return Sql(sql=worker.results.run(write_sql, Address("holdout", key), query.dialect))


def write_sql(database: Database, address: Address, dialect: DialectName) -> str:
    from assign.store.results.sums_query import SumsQuery  # SQLGlot is slow to load.

    with database.read() as connection:
        subject = find_subject(connection, address)
        question = _question(connection, subject)
        linking = [each.key for each in catalog.every(connection, Experiment, unit=subject.unit)]
    query = SumsQuery(question, dialect)
    return query.whole(query.warehouse_steps(linking), pretty=True)


def load_sums(worker: Worker, key: str, sums: LoadedSums, kind: Kind = "experiment") -> Results:
    """They stand in for the store's own figures of that phase, until they are dropped."""
    rows = [_row(cells, index) for index, cells in enumerate(sums.rows)]
    with worker.database.read() as connection:
        _check_whole(rows, find_subject(connection, Address(kind, key)).key[0])
        subject = find_subject(connection, Address(kind, key, rows[0].phase))
        _check_current(rows, subject, _question(connection, subject), records.clock(connection))
    return _set_sums(worker, subject, msgspec.json.encode(rows).decode())


def drop_sums(worker: Worker, key: str, query: PhaseQuery, kind: Kind = "experiment") -> Results:
    with worker.database.read() as connection:
        subject = find_subject(connection, Address(kind, key, query.phase))
    return _set_sums(worker, subject, None)


def _set_sums(worker: Worker, subject: Subject, text: str | None) -> Results:
    with worker.database.write() as connection:
        writer_lock.take(connection)
        figures.set_sums(connection, subject.key, text)
        changes.note_phases(connection, [subject.key])
    worker.results.run(compute, subject.address, None)
    if subject.is_holdout:
        return read_holdout_results(worker, subject.address.key, FreshQuery())
    return read_results(worker, subject.address.key, ResultsQuery(phase=subject.key[1]))


def _question(connection: Connection, subject: Subject) -> Question:
    if not subject.roles:
        raise Conflict(f"{subject.address.key!r} has no metrics to sum", code="no_metrics")
    return subject.question(connection, None)


def _row(cells: dict[str, Any], index: int) -> Row:
    try:
        row = msgspec.convert(cells, Row, strict=False)
    except msgspec.ValidationError as error:
        raise Invalid(str(error), field=f"rows[{index}]") from None
    sums = row.sums
    squares = (sums.y, sums.yy), (sums.x, sums.xx), (sums.d, sums.dd), (sums.w, sums.ww)
    is_possible = (
        all(map(math.isfinite, (*sums, row.largest)))
        and 0 <= row.nonzero <= row.units <= 10**11
        and 0 <= row.open_windows <= 10**11
        and 0 <= row.day <= row.as_of // DAY_SECONDS + 1
        and 0 <= row.largest * row.largest <= sums.yy * (1 + _ROUNDING)
        and row.phase >= 1
        and all(a * a <= row.units * aa * (1 + _ROUNDING) for a, aa in squares)
    )
    if not is_possible:
        problem = "no units could have these sums. Were columns swapped, or numbers rounded?"
        raise Invalid(f"row {index + 1}, of {row.metric[:60]!r}: {problem}")
    return row


def _check_whole(rows: list[Row], key: str) -> None:
    first = rows[0]
    if others := {row.experiment for row in rows} - {key}:
        raise Invalid(f"the sums are of {min(others)[:60]!r}, not of {key!r}")
    if len({(row.phase, row.as_of, row.counted_until, row.row_count) for row in rows}) > 1:
        raise Invalid("the rows come from several runs of the query. Give those of one")
    places = Counter((r.metric, r.group, r.day, r.segment, r.segment_value) for r in rows)
    # A spreadsheet can make two segment values one, so only days are held to this.
    if any(count > 1 for (*_, segment, _), count in places.items() if not segment):
        raise Invalid("some rows are there twice. Give the query's output as it came")
    if len(rows) != first.row_count:
        raise Invalid(
            f"the query gave {first.row_count:,} rows, and these are {len(rows):,}. "
            "Export them all, with no limit"
        )


def _check_current(rows: list[Row], subject: Subject, question: Question, now: datetime) -> None:
    found, first = {row.metric: row.definition for row in rows}, rows[0]
    for metric in question.metrics:
        if metric.key not in found:
            raise Invalid(f"the sums lack the metric {metric.key!r}. {_AGAIN}")
        if found[metric.key] != metric.definition:
            raise Invalid(f"the metric {metric.key!r} has changed since. {_AGAIN}")
    groups = {group for phase in subject.experiments[0].phases for group in phase.allocation}
    if subject.is_holdout:
        groups = {HELD_OUT, INCLUDED}
    if unknown := {row.group for row in rows} - groups - {SEVERAL_GROUPS, AFTER_END}:
        known = ", ".join(sorted(groups))
        raise Invalid(f"the sums have a group {min(unknown)[:60]!r}, which is not one of {known}")
    if not 0 <= first.as_of <= now.timestamp() + MAX_SECONDS_AHEAD:
        raise Invalid("as_of is not a time in the past; check the warehouse's clock")
    until = min(first.as_of, (question.end or 2**62) // MICROSECONDS)
    if first.counted_until != until:
        ended = f"{datetime.fromtimestamp(until, UTC):%Y-%m-%d %H:%M:%S} UTC"
        raise Invalid(f"the phase's end has changed: events now count until {ended}. {_AGAIN}")
