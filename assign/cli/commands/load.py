from collections import Counter
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Literal, TextIO
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import click

from assign.api.routes.config import list_load_targets
from assign.cli.api import open_api
from assign.cli.destination import open_destination
from assign.cli.file_jobs import input_files, name_value_pairs, reads_rows, showing_progress
from assign.errors import AssignError
from assign.files.options import ReadOptions

if TYPE_CHECKING:
    from assign.files.load.job import LoadReport

SHOWN_PER_CAUSE = 10
MAX_GROUPS_SHOWN = 20


def _zone(context: click.Context, parameter: click.Parameter, name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise click.BadParameter(f"{name!r} is not a zone's name, such as Europe/London") from None


def _filters(
    context: click.Context, parameter: click.Parameter, given: tuple[str, ...]
) -> list[tuple[str, str, bool]]:
    parts = [text.partition("=") for text in given]
    if not all(column.removesuffix("!") and equals for column, equals, _ in parts):
        raise click.BadParameter("write COLUMN=VALUE or COLUMN!=VALUE")
    return [(name.removesuffix("!"), value.strip(), name[-1] != "!") for name, _, value in parts]


@click.command()
@click.argument("kind", type=click.Choice(["events", "exposures"]), metavar="events|exposures")
@input_files
@click.option(
    "--map",
    "columns",
    multiple=True,
    metavar="FIELD=COLUMN",
    callback=name_value_pairs,
    help="Read a field from a column of another name. A value can be a product: value=A*B.",
)
@click.option(
    "--set",
    "constants",
    multiple=True,
    metavar="FIELD=VALUE",
    callback=name_value_pairs,
    help="Give every row this value; with no VALUE, the field's column is not read.",
)
@click.option(
    "--where",
    "filters",
    multiple=True,
    metavar="COLUMN=VALUE",
    callback=_filters,
    help="Load only the rows with this cell, or with != those without it.",
)
@click.option(
    "--time-zone",
    "zone",
    default="UTC",
    show_default=True,
    metavar="NAME",
    callback=_zone,
    help="For times that name none.",
)
@click.option("--time-format", metavar="FORMAT", help="For times like 17/07/2025: %d/%m/%Y.")
@click.option("--start-of", metavar="KEY", help="Date every row at this experiment's start.")
@click.option(
    "--refused",
    "refused_path",
    type=click.Path(dir_okay=False, writable=True),
    help="List every refused row's line and problem in this file.",
)
@reads_rows
def command(
    kind: Literal["events", "exposures"],
    files: tuple[str, ...],
    columns: dict[str, str],
    constants: dict[str, str],
    filters: list[tuple[str, str, bool]],
    zone: ZoneInfo,
    time_format: str | None,
    start_of: str | None,
    refused_path: str | None,
    options: ReadOptions,
) -> None:
    """Send the rows of CSV, TSV, JSON Lines or Parquet files, or of stdin, to the store.

    An exposure has the fields experiment, user_id, group and time. An event has user_id and time,
    and may have id, name, value, experiment, group and payload. Both may have attributes, or
    single ones such as attributes.country. Each is read from the column of its name.

    Rows with no times are dated at the experiment's start, and events with no id get one made from
    their row. It is safe to run again. Exits 1 if any row is refused.
    """
    # After `reads_rows` has chosen Arrow's allocator.
    from assign.files.load.job import Load
    from assign.files.load.plan import Filter, Plan, Target
    from assign.files.write.output import check_not_an_input

    check_not_an_input(refused_path, files)
    api = open_api()
    destination, known = open_destination(api), api.call(list_load_targets)
    targets = {key: Target(**dict(each)) for key, each in known.experiments.items()}
    wanted = [Filter(*each) for each in filters]
    plan = Plan(kind, targets, columns, constants, wanted, zone, time_format, start_of)
    with ExitStack() as stack:
        listing = refused_path and stack.enter_context(open(refused_path, "w", encoding="utf-8"))
        refuse = partial(_show_refusal, Counter(), listing or None)
        load = Load(plan, partial(destination.send, kind), refuse)
        try:
            load.run(files, options, lambda: showing_progress("Loading"))
        except (AssignError, OSError, KeyboardInterrupt):
            if loaded := load.report.loaded:
                click.echo(f"Stopped after loading {loaded:,} rows. Run it again whole.", err=True)
            raise
    report = load.report
    click.echo("\n".join([*report.notes, *_summary(kind, report)]), err=True)
    if kind == "exposures":
        late = Counter(api.call(list_load_targets).late_exposures) - Counter(known.late_exposures)
        for key, count in sorted(late.items()):
            click.echo(_late_note(key, count), err=True)
    if refused := report.refused.total():
        is_listed = refused_path or max(report.refused.values()) <= SHOWN_PER_CAUSE
        hint = "" if is_listed else " List them all with --refused FILE."
        raise click.ClickException(f"{refused:,} of {report.rows:,} rows were refused.{hint}")
    if report.filtered and not report.loaded:
        raise click.ClickException("no row matches --where")


def _show_refusal(shown: Counter[str], listing: TextIO | None, message: str, cause: str) -> None:
    shown[cause] += 1
    if shown[cause] <= SHOWN_PER_CAUSE:
        click.echo(f"refused: {message}", err=True)
    if listing:
        print(message, file=listing)


def _late_note(key: str, count: int) -> str:
    return (
        f"{count:,} of the new exposures of {key!r} came after later events of their units had "
        "been let go. Results count them in full, but samples lack those events. To get them in, "
        f"load the events again with --set experiment={key} --map group=COLUMN."
    )


def _summary(kind: str, report: "LoadReport") -> list[str]:
    groups = sorted(report.groups.items()) if len(report.groups) <= MAX_GROUPS_SHOWN else []
    counts = [
        *((f"in group {group}", rows) for group, rows in groups),
        ("with an earlier row's id, so no new event", report.repeated_ids),
        ("left out by --where", report.filtered),
        *((f"refused for the {cause}", rows) for cause, rows in report.refused.most_common()),
    ]
    return [
        f"{report.loaded:,} of {report.rows:,} rows loaded as {kind}",
        *(f"{rows:>13,} {label}" for label, rows in counts if rows),
    ]
