from collections.abc import Sequence
from datetime import datetime
from typing import get_args

import click

from assign.api.routes import results as routes
from assign.cli.api import open_api
from assign.cli.context import print_json, print_table, printable
from assign.cli.file_jobs import reads_rows
from assign.files.options import ReadOptions
from assign.services.results import wording
from assign.services.results.report import (
    Comparison,
    FreshQuery,
    MetricResults,
    Results,
    ResultsQuery,
)
from assign.services.results.warehouse import (
    DialectName,
    DialectQuery,
    LoadedSums,
    PhaseQuery,
    SqlQuery,
)

_COLUMNS = ["Metric", "Role", "Group", "Units", "Total", "Mean", "Lift", "Interval", "Verdict"]


def _dialect(context: click.Context, parameter: click.Parameter, name: str | None) -> str | None:
    known = get_args(DialectName)
    name = name and name.lower().replace("postgresql", "postgres")
    if name is not None and name not in known:
        raise click.BadParameter(f"the query has been run only on {', '.join(known)}")
    return name


@click.command()
@click.argument("key")
@click.option("--phase", type=click.IntRange(1), metavar="N", help="[default: the current one]")
@click.option("--by", metavar="SEGMENT", help="Also for each value of this segment.")
@click.option("--holdout", is_flag=True, help="KEY is a holdout's.")
@click.option("--stored", is_flag=True, help="Show the stored figures, even if data is newer.")
@click.option("--json", "as_json", is_flag=True, help="Print what the API answers.")
@click.option(
    "--sql",
    "dialect",
    metavar="DIALECT",
    callback=_dialect,
    help=f"Print the query for a warehouse: {', '.join(get_args(DialectName))}.",
)
@click.option(
    "--sums",
    type=click.Path(exists=True, allow_dash=True),
    metavar="FILE",
    help="Load that query's output. The phase's results then come from it.",
)
@click.option("--drop-sums", is_flag=True, help="Go back to the store's own data.")
@reads_rows
def command(
    key: str,
    phase: int | None,
    by: str | None,
    holdout: bool,
    stored: bool,
    as_json: bool,
    dialect: DialectName | None,
    sums: str | None,
    drop_sums: bool,
    options: ReadOptions,
) -> None:
    """Show who won an experiment, by how much, and whether it can stop.

    The options for reading files apply to --sums.
    """
    if sum(map(bool, (dialect, sums, drop_sums))) > 1:
        raise click.UsageError("Give only one of --sql, --sums and --drop-sums.")
    if holdout and (phase or by):
        raise click.UsageError("A holdout has no phases and no segments.")
    api = open_api()
    if dialect:
        if holdout:
            query = api.call(routes.get_holdout_sql, key, DialectQuery(dialect=dialect))
        else:
            query = api.call(routes.get_results_sql, key, SqlQuery(phase=phase, dialect=dialect))
        click.echo(query.sql)
        return
    if sums:
        from assign.cli.sums_file import (
            read_sums,
        )  # After `reads_rows` has chosen Arrow's allocator.

        rows = read_sums(sums, options)
        if phase not in (None, rows[0]["phase"]):
            raise click.UsageError(f"The sums are of phase {rows[0]['phase']}.")
        put_sums = routes.put_holdout_sums if holdout else routes.put_sums
        phase = api.call(put_sums, key, LoadedSums(rows=rows)).phase
    if drop_sums and holdout:
        api.call(routes.drop_holdout_sums, key)
    elif drop_sums:
        api.call(routes.drop_sums, key, PhaseQuery(phase=phase))
    if holdout:
        results = api.call(routes.get_holdout_results, key, FreshQuery(fresh=not stored))
    else:
        wanted = ResultsQuery(phase=phase, by=by, fresh=not stored)
        results = api.call(routes.get_results, key, wanted)
    (print_json if as_json else _show)(results)


def _show(results: Results) -> None:
    click.echo(printable(results.sentence))
    if results.metrics:
        click.echo()
        print_table(_COLUMNS, _rows(results.metrics))
    if results.segments:
        click.echo(printable(f"\nBy {results.by}. These are exploratory, and decide nothing."))
        rows = [[each.value, *row] for each in results.segments for row in _rows(each.metrics)]
        print_table(["Segment", *_COLUMNS], rows)
    lines = list(results.notes)
    for change in results.plan.changes if results.plan else ():
        what = f"the {change.field} of {change.metric}" if change.metric else change.field
        lines.append(f"After the start, {change.actor} changed {what} ({_time(change.time)}).")
    if kept := results.decision:
        lines.append(f"When it was stopped, {_time(kept.stopped_at)}: {kept.figures.sentence}")
    source = "a warehouse's sums" if results.source == "warehouse" else "the store"
    newer = " Newer data is not in them." if results.is_stale else ""
    if results.as_of:
        lines.append(f"Phase {results.phase}, from {source}, as of {_time(results.as_of)}.{newer}")
    click.echo("\n" + "\n".join(map(printable, lines)))


def _rows(metrics: Sequence[MetricResults]) -> list[list[str]]:
    rows = []
    for metric in metrics:
        for key, group in metric.groups.items():
            mean = "" if group.mean is None else wording.amount(group.mean)
            if metric.kind == "conversion" and group.mean is not None:
                mean = f"{group.mean:.2%}"
            figures = [f"{group.units:,}", wording.amount(group.total), mean]
            found = metric.comparisons.get(key)
            against = _against(found) if found else ["", "", "(control)"]
            rows.append([metric.name, metric.role, key, *figures, *against])
    return rows


def _against(found: Comparison) -> list[str]:
    if found.lift is None:
        numbers = found.difference, found.difference_low, found.difference_high
        change, *ends = map(wording.signed, numbers)
    else:
        change, *ends = map(wording.lift, (found.lift, found.low, found.high))
    return [change, " to ".join(filter(None, ends)), (found.verdict or "").replace("_", " ")]


def _time(moment: datetime) -> str:
    return f"{moment.day} {moment:%b %Y, %H:%M:%S} UTC"
