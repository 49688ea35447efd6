"""What the commands that use the store share."""

import getpass

import click
from pydantic import BaseModel
from rich.console import Console
from rich.table import Table
from rich.text import Text

from assign.logs import configure_logging
from assign.services.installation import open_store
from assign.settings import load_settings
from assign.store.database import Database

reason_option = click.option("--reason", default="", help="Why, for the history.")


def open_database() -> Database:
    """The store that the settings name, closed when the command ends."""
    configure_logging()
    database = open_store(load_settings())
    click.get_current_context().call_on_close(database.close)
    return database


def actor() -> str:
    try:
        return f"cli:{getpass.getuser()}"
    except (KeyError, OSError):  # A container may run under a user id that has no name.
        return "cli"


def print_json(model: BaseModel) -> None:
    click.echo(model.model_dump_json(indent=2))


def print_table(columns: list[str], rows: list[list[str]]) -> None:
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(Text, row))  # As plain strings, brackets would be read as markup.
    # Wide enough that no key is ever cut short, on a terminal or in a pipe.
    Console(width=10_000).print(table)
