"""What the commands that use the store share."""

import getpass
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import click
import structlog
from pydantic import BaseModel
from rich.console import Console
from rich.table import Table
from rich.text import Text

from assign.errors import Invalid, NotFound
from assign.logs import configure_logging
from assign.services.installation import open_existing, open_store
from assign.services.json_input import read_json_file
from assign.settings import Settings, load_settings
from assign.store.database import Database

log = structlog.get_logger()

reason_option = click.option("--reason", default="", help="Why, for the history.")


Decorator = Callable[[Callable[..., None]], Callable[..., None]]


def with_options(*options: Decorator) -> Decorator:
    return lambda command: reduce(lambda done, option: option(done), reversed(options), command)


def request_body(options: Mapping[str, Any], when_empty: Mapping[str, Any]) -> dict[str, Any]:
    """The API's body: what `--file` holds, and over that the options that were given."""
    given = {name: value for name, value in options.items() if value not in (None, ())}
    body = read_json_file(given.pop("file")) if "file" in given else {}
    if not isinstance(body, dict):
        raise Invalid("must hold a JSON object", field="--file")
    return body | given | {name: to for name, to in when_empty.items() if given.get(name) == ""}


def direct_settings() -> Settings:
    """For a command that needs the database, which may not be that of the server that is named."""
    settings = load_settings()
    if settings.url:
        raise Invalid(
            "is set, but this command opens the database itself; unset it, and run the command "
            "with the server's settings",
            field="ASSIGN_URL",
        )
    return settings


def open_database(*, may_create: bool = False) -> Database:
    """The store that the settings name, closed when the command ends."""
    configure_logging()
    settings = direct_settings()
    try:
        database = open_existing(settings)
    except NotFound:
        if not may_create:
            raise
        database = open_store(settings)
        log.warning("store_created", database=database.description)
    database.is_opened_by_command = True
    click.get_current_context().call_on_close(database.close)
    return database


def actor() -> str:
    try:
        return f"cli:{getpass.getuser()}"
    except (KeyError, OSError):  # A container may run under a user id that has no name.
        return "cli"


def printable(line: str) -> str:
    """Text from a file or a person must not start a line of its own, or drive the terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in line)


def print_json(model: BaseModel) -> None:
    click.echo(model.model_dump_json(indent=2))


def print_table(columns: list[str], rows: list[list[str]]) -> None:
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(Text, row))  # As plain strings, brackets would be read as markup.
    # Wide enough that no key is ever cut short, on a terminal or in a pipe.
    Console(width=10_000).print(table)
