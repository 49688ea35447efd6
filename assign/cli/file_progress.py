"""Progress through files, on stderr."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from assign.files.inputs import Advance

_SECONDS_BETWEEN_LOG_LINES = 10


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
