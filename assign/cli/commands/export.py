import os
from pathlib import Path

import click

from assign.cli.context import open_database
from assign.errors import Conflict
from assign.services.config.catalog import list_unreadable
from assign.services.config.config_files import export_config
from assign.services.config.records import Experiment, Holdout, Layer, Metric


@click.command()
@click.option("--output", "-o", type=click.Path(dir_okay=False, path_type=Path))
def command(output: Path | None) -> None:
    """Write all config as JSON, with its salts and seeds."""
    database = open_database()
    config = export_config(database)
    # Most likely the settings name the wrong store, and an earlier export must not be lost to it.
    has_config = config.experiments or config.layers or config.holdouts or config.metrics
    if output and output.exists() and not has_config:
        raise Conflict(f"{database.description} holds no config, so {output} was left as it is")
    text = config.model_dump_json(indent=2) + "\n"
    os.umask(0o077)  # Seeds are for staff alone.
    with click.open_file(output or "-", "wb", atomic=output is not None) as file:
        file.write(text.encode())
    for record in list_unreadable(database, Layer, Holdout, Metric, Experiment):
        click.echo(f"Exported as stored: {record}", err=True)
