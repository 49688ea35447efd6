from contextlib import closing
from pathlib import Path

import click

from assign.cli.context import actor, direct_settings
from assign.errors import Invalid
from assign.logs import configure_logging
from assign.services.data import backups, move_to_postgresql
from assign.services.data.retention import Pruner
from assign.services.installation import open_existing


@click.group()
def command() -> None:
    """Back up, restore, prune or move the store."""
    configure_logging()


@command.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def backup(file: Path) -> None:
    """Copy a SQLite store to a new file, while it is being served or not."""
    backups.back_up(direct_settings(), file)
    click.echo(f"Wrote and checked {file} ({file.stat().st_size:,} bytes).", err=True)


@command.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--replace", is_flag=True, help="Overwrite the present store.")
def restore(file: Path, replace: bool) -> None:
    """Make a backup the SQLite store. A running server follows."""
    carried, lost_last_admin = backups.restore(direct_settings(), file, actor(), replace=replace)
    if carried is None:
        note = (
            "The store that it was taken from is not here, so repeat every revocation, disabling "
            "and erasure that came after it."
        )
    elif carried:
        listed = ", ".join(f"{kind} ({count:,})" for kind, count in carried.items())
        note = f"Carried over from the replaced store: {listed}."
    else:
        note = "No access was taken away after it, and nobody was erased."
    click.echo(f"Restored {file}. {note}", err=True)
    if lost_last_admin:
        click.echo("No admin is left. Run: assign account invite EMAIL --role admin", err=True)


@command.command()
def prune() -> None:
    """Apply the retention settings now. A server that has them does so once a day."""
    settings = direct_settings()
    with closing(open_existing(settings)) as database:
        pruner = Pruner(database, settings)
        if not pruner.kept_days:
            raise Invalid("set ASSIGN_KEEP_EXPOSURES_DAYS, ASSIGN_KEEP_SAMPLES_DAYS or both")
        removed = pruner.prune(actor())
    click.echo(
        f"Deleted {removed['exposures']:,} exposures and {removed['reservoirs']:,} reservoirs.",
        err=True,
    )
    if count := removed["metric_events"]:
        click.echo(f"Deleted {count:,} events that metrics read.", err=True)


@command.command()
@click.argument("url")
def move(url: str) -> None:
    """Move a SQLite store to the empty PostgreSQL database at URL, and seal the file.

    To keep the password off the command line, leave it out of URL and set PGPASSWORD.
    """

    def progress(table: str, rows: int) -> None:
        click.echo(f"{table}: {rows:,} rows copied and checked", err=True)

    place = move_to_postgresql.move_store(direct_settings(), url, actor(), progress)
    click.echo(
        f"Moved to {place}. Restart the server with ASSIGN_DATABASE_URL set to the URL that you "
        "gave, and with the same data folder.",
        err=True,
    )


@command.command()
def reopen() -> None:
    """Go back to a SQLite file that a move sealed, as it was at the move."""
    move_to_postgresql.reopen_store(direct_settings(), actor())
    click.echo("Reopened. Stop every server that uses the PostgreSQL copy.", err=True)
