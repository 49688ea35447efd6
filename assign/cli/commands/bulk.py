import difflib
from collections import Counter
from functools import partial
from typing import TYPE_CHECKING

import click

from assign.cli.api import DirectApi, ServerApi, open_api
from assign.cli.file_jobs import (
    input_files,
    name_value_pairs,
    output_option,
    reads_files,
    showing_progress,
)
from assign.engine import ConfigDocument, Definition
from assign.engine.hashing import fingerprint
from assign.errors import NotFound
from assign.files.executors import Workers
from assign.files.options import ReadOptions
from assign.services.config.snapshots import load_config

if TYPE_CHECKING:
    from assign.files.bulk import BulkReport
    from assign.files.bulk.exposures import Exposing


@click.command()
@click.argument("experiment")
@input_files
@click.option("--id", "id_column", required=True, metavar="COLUMN", help="The users' ids.")
@output_option("Write here instead of to stdout: .csv, .tsv, .jsonl or .parquet, and .gz.")
@click.option("--column", default="group", show_default=True, help="The new column's name.")
@click.option(
    "--attribute",
    "attribute_columns",
    multiple=True,
    metavar="NAME=COLUMN",
    callback=name_value_pairs,
    help="Read a targeting attribute from a column of another name.",
)
@click.option(
    "--set",
    "attribute_values",
    multiple=True,
    metavar="NAME=VALUE",
    callback=name_value_pairs,
    help="Give every row this attribute; with no VALUE, no row has it.",
)
@click.option(
    "--missing",
    multiple=True,
    metavar="TEXT",
    help="A cell, such as NULL, that means that the user lacks an attribute; '' if none does.",
)
@click.option("--expose", is_flag=True, help="Record the assigned users as exposed, as of now.")
@reads_files
def command(
    experiment: str,
    files: tuple[str, ...],
    id_column: str,
    output: str | None,
    column: str,
    attribute_columns: dict[str, str],
    attribute_values: dict[str, str],
    missing: tuple[str, ...],
    expose: bool,
    options: ReadOptions,
    workers: Workers,
) -> None:
    """Add each user's group to the rows of CSV, TSV, JSON Lines or Parquet files.

    The group is the one that the API gives now, with the other columns as the user's attributes.
    No exposure is recorded, unless you add --expose.
    """
    from assign.files.bulk import assign_files  # after `reads_files` has chosen Arrow's allocator

    api = open_api()
    config = _config(api)
    definition = _find(experiment, {each["key"]: each for each in config["experiments"]})
    report = assign_files(
        definition,
        files,
        id_column,
        output,
        column=column,
        attribute_columns=attribute_columns,
        attribute_values=attribute_values,
        missing=missing or None,
        options=options,
        workers=workers,
        exposing=_exposing(api, config["config_version"]) if expose else None,
        progress=lambda: showing_progress("Assigning"),
    )
    salt = fingerprint(definition["salt"])
    source = f"config version {config['config_version']}, salt fingerprint {salt}"
    click.echo("\n".join([*report.notes, *_summary(report, source)]), err=True)
    if expose:
        click.echo(f"{report.exposed:,} rows recorded as exposures", err=True)


def _config(api: DirectApi | ServerApi) -> ConfigDocument:
    if isinstance(api, ServerApi):
        from assign.api.routes.config import Config

        return api.read(Config, api.request("GET", "/v1/config")).root
    return load_config(api.own_call.database)


def _exposing(api: DirectApi | ServerApi, config_version: int) -> "Exposing":
    from assign.cli.destination import open_destination  # It loads much of the server.
    from assign.files.bulk.exposures import Exposing

    return Exposing(config_version, partial(open_destination(api).send, "exposures"))


def _find(key: str, definitions: dict[str, Definition]) -> Definition:
    if key in definitions:
        return definitions[key]
    close = difflib.get_close_matches(key, definitions, n=1)
    hint = f"Did you mean {close[0]!r}?" if close else "See `assign experiment list`."
    if not definitions:
        hint = "The store is empty: set ASSIGN_DATA_DIR or ASSIGN_DATABASE_URL as for the server."
    raise NotFound(f"there is no experiment {key!r}. {hint}")


def _summary(report: "BulkReport", source: str) -> list[str]:
    ungrouped = Counter({f"no group ({why})": rows for why, rows in report.ungrouped.items()})
    counts = [*sorted(report.groups.items()), *ungrouped.most_common()]
    width = max((len(label) for label, _ in counts), default=0)
    return [
        f"{report.rows:,} rows, by {source}",
        *(f"  {label:{width}} {rows:>13,} {rows / report.rows:7.1%}" for label, rows in counts),
    ]
