"""Changes as text: each value before and after, and who would move."""

from collections.abc import Iterable

import click

from assign.cli.context import printable
from assign.services.config.previews import EditPreview
from assign_admin.presenters.differences import edit_lines, unchanged_lines, who_moves


def print_changes(changes: Iterable[EditPreview]) -> None:
    for change in changes:
        heading = f"{change.action} {change.kind} {change.key}"
        if not change.is_new:
            heading += ": " + ", ".join(difference.field for difference in change.differences)
        click.echo(heading)
        for label, *sides in edit_lines(change):
            before, after = (side.replace("\n", "; ") or "(none)" for side in sides)
            values = after if change.is_new else f"{before} → {after}"
            click.echo(printable(f"  {label}: {values}"))
        for label, _, value in unchanged_lines(change):
            click.echo(printable(f"  {label} (unchanged): {value}"))
        if change.preview:
            click.echo(f"  {who_moves(change.preview)}")
