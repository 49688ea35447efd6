import os
from pathlib import Path

import click

from assign.cli.context import open_database
from assign.services.config_files import export_config


@click.command()
@click.option("--output", "-o", type=click.Path(dir_okay=False, path_type=Path))
def command(output: Path | None) -> None:
    """Write all config as JSON, with its salts and seeds."""
    text = export_config(open_database()).model_dump_json(indent=2) + "\n"
    os.umask(0o077)  # Seeds are for staff alone.
    with click.open_file(output or "-", "wb", atomic=output is not None) as file:
        file.write(text.encode())
