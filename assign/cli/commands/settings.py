from typing import Any

import click

from assign.api.routes.settings import change_settings, get_settings
from assign.cli.api import open_api
from assign.cli.context import print_json, reason_option
from assign.services.config.store_settings import StoreSettingsChange
from assign.services.fields import validate


@click.command()
@click.option("--name", help="Such as Staging. Every page shows it.")
@click.option(
    "--require-approval/--no-require-approval",
    default=None,
    help="Whether a change to what users get waits for another editor.",
)
@reason_option
def command(**options: Any) -> None:
    """Print the store's settings, after changing those that are given."""
    change, api = validate(StoreSettingsChange, options), open_api()
    is_reading = change.name is None and change.require_approval is None
    print_json(api.call(get_settings) if is_reading else api.call(change_settings, change))
