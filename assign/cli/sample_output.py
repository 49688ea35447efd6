"""How `sample` and `merge` hand over their result."""

import os
from collections.abc import Callable, Sequence

import click

from assign.cli.file_jobs import output_option
from assign.errors import Invalid
from assign.files.sampling import FileSample, save_sample
from assign.files.write.output import check_not_an_input


def delivers_sample(command: Callable[..., None]) -> Callable[..., None]:
    command = click.option(
        "--save-state",
        type=click.Path(dir_okay=False, writable=True, readable=False),
        help="Also save the sample here, for `assign merge`.",
    )(command)
    command = output_option("Write the sample here instead of to stdout.")(command)
    return click.option("--in-order", is_flag=True, help="Input order, not shuffled.")(command)


def note(text: str) -> None:
    click.echo(text, err=True)


def check_outputs(output: str | None, save_state: str | None, inputs: Sequence[str]) -> None:
    """Before reading, as a pipe cannot be read again."""
    if output and save_state and os.path.realpath(output) == os.path.realpath(save_state):
        raise Invalid("--output and --save-state name the same file")
    for path in (output, save_state):
        check_not_an_input(path, inputs)
        if path and not os.path.isdir(folder := os.path.dirname(path) or "."):
            raise Invalid(f"cannot write {path}: there is no folder {folder}")


def deliver(sample: FileSample, output: str | None, save_state: str | None, shuffle: bool) -> None:
    sample.shape.check_output_name(output)
    if save_state is not None:
        save_sample(sample, save_state)
    sample.write(output, shuffle=shuffle)
    for line in sample.notes:
        note(line)
    kept, rows = (
        len(sample.reservoir.picks()),
        sample.reservoir.seen + sum(sample.left_out.values()),
    )
    groups = f" in {len(sample.groups):,} groups" if "group_by" in sample.columns else ""
    note(
        f"kept {kept:,} of {rows:,} {'lines' if sample.shape.format == 'lines' else 'rows'}{groups}"
    )
    for lack, count in sample.left_out.items():
        note(f"left out {count:,} with {lack}")
    if capped := sample.capped_users:
        note(
            f"{len(capped):,} of the users, such as {capped[0]!r}, have more rows than "
            "--history-cap, so their rows are a sample too"
        )
