"""What every command that reads files shares: its options, and its progress on stderr."""

import functools
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, get_args

import click

from assign.files.executors import NoPandas, Workers
from assign.files.options import Format, IdPolicy, ReadOptions
from assign.files.read.inputs import Advance

# Plain text under such a name would not open.
_UNWRITTEN_SUFFIXES = (".xlsx", ".xls", ".ods", ".zip", ".bz2", ".xz", ".zst")

_OPTIONS = (
    click.option(
        "--format",
        type=click.Choice(get_args(Format)),
        help="The input's format, where its name does not tell.",
    ),
    click.option("--encoding", default="utf-8", show_default=True, help="The input's encoding."),
    click.option(
        "--separator", metavar="CHAR", help="Between cells; \\t for a tab. [default: found]"
    ),
    click.option(
        "--header-line",
        type=click.IntRange(0),
        metavar="N",
        help="The line of column names; 0 for none, and columns called 1, 2... [default: found]",
    ),
    click.option("--no-quotes", is_flag=True, help="Quotes in CSV or TSV are plain text."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark in numbers."),
    click.option(
        "--ids",
        type=click.Choice(get_args(IdPolicy)),
        default="check",
        show_default=True,
        help="For ids like 17850.0: stop, read them as 17850, or hash them as written.",
    ),
    click.option(
        "--max-line-mb",
        type=click.IntRange(1, 1024),
        default=4,
        show_default=True,
        help="The longest line or row. Reading one can take 25 times its size in memory.",
    ),
)
_WORKER_OPTIONS = (
    click.option(
        "-j",
        "--jobs",
        type=click.IntRange(1, 1024),
        metavar="N",
        help="Processes for a large input. [default: one per core]",
    ),
    click.option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster at this address."),
)

_SECONDS_BETWEEN_LOG_LINES = 10


def reads_files(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options, and passes them on as `options: ReadOptions` and `workers: Workers`."""

    @functools.wraps(command)
    def run(jobs: int | None, scheduler: str | None, **given: Any) -> None:
        command(workers=Workers(jobs, scheduler), **given)

    return reads_rows(_with_options(run, _WORKER_OPTIONS))


def reads_rows(command: Callable[..., None]) -> Callable[..., None]:
    """Like `reads_files`, for a command that works in its own process alone."""

    @functools.wraps(command)
    def run(**given: Any) -> None:
        separator = given.pop("separator")
        options = ReadOptions(
            separator="\t" if separator == "\\t" else separator,
            quotes=not given.pop("no_quotes"),
            max_line_bytes=given.pop("max_line_mb") << 20,
            **{
                name: given.pop(name)
                for name in ("format", "encoding", "header_line", "decimal", "ids")
            },
        )
        # Arrow reads this when it is imported. Its own allocator keeps 40 MB more in each process.
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
        if not given.get("scheduler"):  # Dask would warn that its workers have other packages.
            sys.meta_path.insert(0, NoPandas())
        # Leaving by an exception removes the unfinished output and stops the workers.
        previous = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
        try:
            command(options=options, **given)
        finally:
            signal.signal(signal.SIGTERM, previous)

    return _with_options(run, _OPTIONS)


def _with_options(command: Callable[..., None], options: Sequence[Any]) -> Callable[..., None]:
    return functools.reduce(lambda inner, option: option(inner), reversed(options), command)


def name_value_pairs(
    context: click.Context, parameter: click.Parameter, given: tuple[str, ...]
) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in given:
        name, equals, value = text.partition("=")
        if not (name and equals) or name in pairs:
            raise click.BadParameter(f"write {parameter.metavar}, once for each name")
        pairs[name] = value
    return pairs


def output_option(help: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option(
        "-o",
        "--output",
        type=click.Path(dir_okay=False, writable=True, readable=False, allow_dash=True),
        callback=_output_path,
        help=help,
    )


def _output_path(
    context: click.Context, parameter: click.Parameter, path: str | None
) -> str | None:
    if path and (suffix := os.path.splitext(path)[1].lower()) in _UNWRITTEN_SUFFIXES:
        raise click.BadParameter(f"{suffix} is not written. Spreadsheets open .csv; .gz compresses")
    return None if path == "-" else path


input_files = click.argument(
    "files",
    nargs=-1,
    metavar="FILE...",
    type=click.Path(exists=True, allow_dash=True),
    callback=lambda context, parameter, names: names or _piped_input(),
)


def _piped_input() -> tuple[str]:
    if sys.stdin.isatty():
        raise click.UsageError("Name a file to read, or pipe one in.")
    return ("-",)


@contextmanager
def showing_progress(label: str) -> Iterator[Advance]:
    """A bar on a terminal. Elsewhere a line now and then, which suits a log."""
    with ExitStack() as stack:
        yield _bar(label, stack) if sys.stderr.isatty() else _log_lines(label)


def _bar(label: str, stack: ExitStack) -> Advance:
    from rich import progress as rich
    from rich.console import Console

    bar = rich.Progress(
        rich.TextColumn(label, markup=False),
        rich.BarColumn(),
        rich.TaskProgressColumn(),
        rich.TextColumn("{task.fields[rows]:,} rows"),
        rich.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    task = bar.add_task(label, total=None, rows=0)
    stack.enter_context(bar)

    def update(rows: int, bytes_done: int, total_bytes: int | None) -> None:
        bar.update(task, completed=bytes_done, total=total_bytes, rows=rows)

    return update


def _log_lines(label: str) -> Advance:
    last_shown = time.monotonic()

    def update(rows: int, bytes_done: int, total_bytes: int | None) -> None:
        nonlocal last_shown
        if time.monotonic() - last_shown >= _SECONDS_BETWEEN_LOG_LINES:
            last_shown = time.monotonic()
            share = f" ({bytes_done / total_bytes:.0%})" if total_bytes else ""
            print(f"{label}: {rows:,} rows{share}", file=sys.stderr)

    return update
