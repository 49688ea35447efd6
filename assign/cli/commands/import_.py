from collections import Counter
from typing import Any, BinaryIO, get_args

import click

from assign.api.routes.config_files import ImportRequest, import_flags
from assign.cli.api import BecameProposal, open_api
from assign.cli.context import printable, reason_option
from assign.services.fields import validate
from assign.services.importing.translation import GrowthBookSdk
from assign.services.json_input import read_json_file

_file_argument = click.argument("file", type=click.File("rb"))
_dry_run_option = click.option(
    "--dry-run", is_flag=True, help="Show what would happen and save nothing."
)
_id_option = click.option(
    "--id-attribute",
    "id_attributes",
    multiple=True,
    metavar="NAME",
    help="Callers pass this attribute's value as the user id, so it does not become a unit.",
)


@click.group("import")
def command() -> None:
    """Move live experiments in from another system, with every user in the same group.

    What cannot be reproduced exactly is refused by name, the rest is imported, and the exit status
    is then 1.
    """


@command.command("growthbook")
@_file_argument
@_dry_run_option
@_id_option
@click.option(
    "--without-sticky-bucketing",
    is_flag=True,
    help="Your SDKs have no sticky bucket service, so the rules' settings for one have no effect.",
)
@click.option(
    "--code-points",
    is_flag=True,
    help="Hash emoji as the Python SDK did before 4.0, not as the JavaScript SDK does.",
)
@click.option(
    "--sdk",
    type=click.Choice(get_args(GrowthBookSdk)),
    help="Which SDK served the file. It is asked for only where they read a condition differently.",
)
@reason_option
def from_growthbook(file: BinaryIO, **options: Any) -> None:
    """Import a GrowthBook SDK payload, as /api/features/CLIENT_KEY gives it."""
    _import("growthbook", file, options)


@command.command("unleash")
@_file_argument
@_dry_run_option
@_id_option
@reason_option
def from_unleash(file: BinaryIO, **options: Any) -> None:
    """Import Unleash's client features, as /api/client/features gives them."""
    _import("unleash", file, options)


def _import(system: str, file: BinaryIO, options: dict[str, Any]) -> None:
    request = validate(ImportRequest, options | {"system": system, "payload": read_json_file(file)})
    api, waiting = open_api(may_create=True), None
    try:
        outcomes = api.call(import_flags, request).outcomes
    except BecameProposal as proposed:  # The proposal does not say what was refused, or why.
        trial = request.model_copy(update={"dry_run": True})
        outcomes, waiting = api.call(import_flags, trial).outcomes, proposed
    results = ["proposed" if waiting and o.result == "imported" else o.result for o in outcomes]
    for result, outcome in zip(results, outcomes, strict=True):
        click.echo(printable(f"{result} {outcome.key}: {outcome.detail}"))
        for note in outcome.notes:
            click.echo(printable(f"  {note}"))
    summary = ", ".join(f"{count} {result}" for result, count in sorted(Counter(results).items()))
    click.echo(f"{summary or 'The file has no flags'}.", err=True)
    if request.dry_run:
        click.echo("This was a dry run: nothing was saved.", err=True)
    if waiting:
        waiting.explain()
    if refused := [outcome.key for outcome in outcomes if outcome.result == "refused"]:
        raise click.ClickException(printable(f"not imported: {', '.join(refused)}"))
