from typing import BinaryIO

import click

from assign.cli.context import actor, open_database, reason_option
from assign.services.config.config_files import ConfigFile, apply_config
from assign.services.config.history import differences
from assign.services.fields import validate
from assign.services.json_input import read_json_file


@click.command()
@click.argument("file", type=click.File("rb"))
@click.option("--dry-run", is_flag=True, help="Show the changes and save nothing.")
@click.option("--confirm-moves", is_flag=True, help="Allow users to move between groups.")
@reason_option
def command(file: BinaryIO, dry_run: bool, confirm_moves: bool, reason: str) -> None:
    """Make the store match a file from `assign export`, all or nothing."""
    config = validate(ConfigFile, read_json_file(file))
    changes = apply_config(
        open_database(may_create=True),
        actor(),
        config,
        reason=reason,
        confirm_moves=confirm_moves,
        dry_run=dry_run,
    )
    for change in changes:
        line = f"{change['action']} {change['kind']} {change['key']}"
        if change["before"]:
            line += ": " + ", ".join(
                d.field for d in differences(change["before"], change["after"])
            )
        click.echo(line)
    if not changes:
        click.echo("The store already matches the file.", err=True)
    elif dry_run:
        click.echo("This was a dry run: nothing was saved.", err=True)
