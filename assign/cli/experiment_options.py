"""The options that `experiment create` and `experiment change` share."""

from collections.abc import Callable
from typing import Any, get_args

import click

from assign.engine.values import as_number
from assign.errors import Invalid
from assign.services.experiment_settings import Group, Status, WinnerFor
from assign.services.json_input import read_json_file

_OPTIONS = [
    click.option(
        "--group",
        "groups",
        multiple=True,
        metavar="KEY=WEIGHT",
        help="Once for every group. A group that exists keeps its payload and name.",
    ),
    click.option("--status", type=click.Choice(get_args(Status))),
    click.option("--traffic", type=float, metavar="PERCENT"),
    click.option("--name"),
    click.option("--hypothesis"),
    click.option("--owner"),
    click.option("--layer", metavar="KEY", help="An empty value takes it out of its layer."),
    click.option("--holdout", metavar="KEY", help="An empty value detaches its holdout."),
    click.option("--start-at", metavar="TIME"),
    click.option("--end-at", metavar="TIME"),
    click.option("--winner", metavar="GROUP", help="With --status stopped: what users get."),
    click.option(
        "--winner-for",
        type=click.Choice(get_args(WinnerFor)),
        help="audience, the default, keeps the targeting and the holdout.",
    ),
    click.option("--conclusion"),
    click.option(
        "--file",
        type=click.File("rb"),
        help="Any settings, such as targeting, as the API's JSON body; - for stdin. Options win.",
    ),
    click.option("--reason", help="Why, for the history."),
]
_CLEARED_BY_EMPTY = ("layer", "holdout", "start_at", "end_at", "winner")


def settings_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def settings_from(options: dict[str, Any], current_groups: list[Group]) -> dict[str, Any]:
    """The body that the API would take for these options."""
    given = {name: value for name, value in options.items() if value not in (None, ())}
    body = read_json_file(given.pop("file")) if "file" in given else {}
    if not isinstance(body, dict):
        raise Invalid("must hold a JSON object", field="--file")
    if "groups" in given:
        existing = {group.key: dict(group) for group in current_groups}
        groups = map(_group, given["groups"])
        given["groups"] = [existing.get(group["key"], {}) | group for group in groups]
    cleared = {name: None for name in _CLEARED_BY_EMPTY if given.get(name) == ""}
    return body | given | cleared


def _group(option: str) -> dict[str, Any]:
    key, _, weight = option.rpartition("=")
    if not key or as_number(weight) is None:
        raise Invalid(f"{option!r} must look like control=50", field="--group")
    return {"key": key, "weight": as_number(weight)}
