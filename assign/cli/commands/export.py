import os
from pathlib import Path

import click

from assign.api.routes.config_files import ExportQuery, export_config
from assign.cli.api import open_api
from assign.errors import Conflict
from assign.services.config.transfer.config_files import unreadable_entries
from assign.services.fields import validate


@click.command()
@click.option(
    "--experiment",
    metavar="KEY",
    help="Only this one's settings, and the metrics, layer and holdout that it needs. No salts.",
)
@click.option("--output", "-o", type=click.Path(dir_okay=False, path_type=Path))
def command(experiment: str | None, output: Path | None) -> None:
    """Write all config as JSON, with its salts and seeds, or one experiment's settings."""
    api = open_api()
    config = api.call(export_config, validate(ExportQuery, {"experiment": experiment}))
    # Most likely the settings name the wrong store, and an earlier export must not be lost to it.
    has_config = config.experiments or config.layers or config.holdouts or config.metrics
    if output and output.exists() and not has_config:
        raise Conflict(f"{api.description} holds no config, so {output} was left as it is")
    text = config.model_dump_json(indent=2) + "\n"
    os.umask(0o077)  # Seeds are for staff alone.
    with click.open_file(output or "-", "wb", atomic=output is not None) as file:
        file.write(text.encode())
    for record in unreadable_entries(config) if experiment is None else ():
        click.echo(f"Exported as stored: {record}", err=True)
