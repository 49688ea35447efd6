import gc
import re
from typing import Any

import click

from assign.audit import new_seed
from assign.cli.file_jobs import input_files, reads_files, showing_progress
from assign.cli.sample_output import check_outputs, deliver, delivers_sample, note
from assign.errors import Invalid
from assign.files.executors import Workers
from assign.files.options import ReadOptions
from assign.files.sampling import Plan, sample_files

_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3_600, "d": 86_400}


def _duration(context: click.Context, parameter: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhd]?)", text)):
        raise click.BadParameter("write it like 90s, 15m, 6h or 7d")
    return float(match[1]) * _SECONDS[match[2]]


@click.command()
@input_files
@click.option("-k", "size", type=click.IntRange(1), metavar="N", help="Rows, or users, to keep.")
@click.option("--seed", help="Repeats an earlier sample. [default: a new one]")
@click.option("--group-by", metavar="COLUMN", help="Keep N for each value of this column.")
@click.option("--weight", metavar="COLUMN", help="Favour rows by this number's absolute value.")
@click.option("--id", metavar="COLUMN", help="Rank rows by this id, as the service does.")
@click.option("--time", metavar="COLUMN", help="Favour recent rows; needs --id and --half-life.")
@click.option("--half-life", callback=_duration, metavar="SPAN", help="Such as 6h or 7d.")
@click.option("--user", metavar="COLUMN", help="Sample users, each with all of their rows.")
@click.option(
    "--history-cap", type=click.IntRange(1), metavar="N", help="Rows per user. [default: 1000]"
)
@click.option("--fraction", type=float, help="In place of -k: this share of users, such as 0.01.")
@click.option(
    "--algorithm",
    type=click.Choice(["l", "r"], case_sensitive=False),
    help="For a uniform sample by position. [default: l]",
)
@delivers_sample
@reads_files
def command(
    files: tuple[str, ...],
    seed: str | None,
    fraction: float | None,
    in_order: bool,
    output: str | None,
    save_state: str | None,
    options: ReadOptions,
    workers: Workers,
    **choices: Any,
) -> None:
    """Take a fair sample of lines or rows, in one pass.

    Reads lines, CSV, TSV, JSON Lines or Parquet, from files or standard input. The sample goes to
    stdout in the input's format, and the seed to stderr.
    """
    if (choices["size"] is None) == (fraction is None):
        raise click.UsageError("Give either -k N or --fraction F.")
    check_outputs(output, save_state, files)
    seed = new_seed() if seed is None else seed
    note(f"seed: {seed}")
    gc.set_threshold(100_000)  # Walking the reservoirs of many groups took a third of the time.
    reading: dict[str, Any] = {
        "options": options,
        "workers": workers,
        "progress": lambda: showing_progress("Sampling"),
    }
    if fraction is None:
        sample = sample_files(files, Plan(seed=seed, **choices), **reading)
        deliver(sample, output, save_state, shuffle=not in_order)
        return

    from assign.files.sampling.fraction import sample_fraction

    user = _fraction_column({**choices, "save_state": save_state})
    report = sample_fraction(files, user, fraction, seed, output, shuffle=not in_order, **reading)
    for line in report.notes:
        note(line)
    note(f"kept {report.kept:,} of {report.rows:,} rows")
    if report.without_user:
        note(f"left out {report.without_user:,} with no user")


def _fraction_column(choices: dict[str, Any]) -> str:
    given = {name: value for name, value in choices.items() if value is not None}
    column: str | None = given.pop("user", None) or given.pop("id", None)
    if column is None:
        raise Invalid("--fraction needs --user COLUMN")
    if given:
        raise Invalid(f"--fraction does not go with --{next(iter(given)).replace('_', '-')}")
    return column
