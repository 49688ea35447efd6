from typing import Any, BinaryIO

import click

from assign.api.routes.config_files import ApplyRequest, apply_config
from assign.cli.api import BecameProposal, open_api
from assign.cli.context import reason_option
from assign.cli.previews import print_changes
from assign.errors import Conflict
from assign.services.config.transfer.config_files import ConfigFile
from assign.services.fields import validate
from assign.services.json_input import read_json_file


@click.command()
@click.argument("file", type=click.File("rb"))
@click.option("--dry-run", is_flag=True, help="Show the changes and save nothing.")
@click.option("--confirm-moves", is_flag=True, help="Allow users to move between groups.")
@click.option("--keep-status", is_flag=True, help="Start and stop nothing; create as drafts.")
@reason_option
def command(file: BinaryIO, **options: Any) -> None:
    """Make the store match a file from `assign export`, all or nothing."""
    request = validate(ApplyRequest, dict(validate(ConfigFile, read_json_file(file))) | options)
    api = open_api(may_create=True)
    try:
        applied = api.call(apply_config, request)
    except BecameProposal as waiting:
        print_changes(waiting.answer.proposal.changes)
        waiting.explain()
        return
    except Conflict as refusal:
        if refusal.code == "would_move_users":  # Show what there is to confirm.
            trial = request.model_copy(update={"dry_run": True, "confirm_moves": True})
            print_changes(api.call(apply_config, trial).changes)
            refusal.message += ". Nothing was saved"
        raise
    print_changes(applied.changes)
    if not applied.changes:
        click.echo("The store already matches the file.", err=True)
    elif request.dry_run:
        waits = " Applied through a server, it waits for approval." * applied.needs_approval
        click.echo(f"This was a dry run: nothing was saved.{waits}", err=True)
