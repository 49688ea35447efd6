from collections import Counter
from typing import BinaryIO, get_args

import click

from assign.cli.context import actor, open_database, reason_option
from assign.services.importing import growthbook, unleash
from assign.services.importing.importer import import_experiments
from assign.services.importing.translation import Candidate, GrowthBookSdk, ImportOptions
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
def from_growthbook(
    file: BinaryIO,
    dry_run: bool,
    id_attributes: tuple[str, ...],
    without_sticky_bucketing: bool,
    code_points: bool,
    sdk: GrowthBookSdk | None,
    reason: str,
) -> None:
    """Import a GrowthBook SDK payload, as /api/features/CLIENT_KEY gives it."""
    options = ImportOptions(id_attributes, code_points, without_sticky_bucketing, sdk)
    _import(growthbook.candidates(read_json_file(file), options), reason, dry_run)


@command.command("unleash")
@_file_argument
@_dry_run_option
@_id_option
@reason_option
def from_unleash(
    file: BinaryIO, dry_run: bool, id_attributes: tuple[str, ...], reason: str
) -> None:
    """Import Unleash's client features, as /api/client/features gives them."""
    _import(unleash.candidates(read_json_file(file), ImportOptions(id_attributes)), reason, dry_run)


def _import(candidates: list[Candidate], reason: str, dry_run: bool) -> None:
    outcomes = import_experiments(
        open_database(may_create=True), actor(), candidates, reason=reason, dry_run=dry_run
    )
    for outcome in outcomes:
        click.echo(_printable(f"{outcome.result} {outcome.key}: {outcome.detail}"))
        for note in outcome.notes:
            click.echo(_printable(f"  {note}"))
    counts = Counter(outcome.result for outcome in outcomes)
    summary = ", ".join(f"{count} {result}" for result, count in sorted(counts.items()))
    click.echo(f"{summary or 'The file has no flags'}.", err=True)
    if dry_run:
        click.echo("This was a dry run: nothing was saved.", err=True)
    if refused := [outcome.key for outcome in outcomes if outcome.result == "refused"]:
        raise click.ClickException(_printable(f"not imported: {', '.join(refused)}"))


def _printable(line: str) -> str:
    """A name from the file must not start a line of its own, or drive the terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in line)
