from typing import Any, get_args

import click

from assign.api.routes import metrics
from assign.cli.api import open_api
from assign.cli.context import print_json, print_table, request_body, with_options
from assign.engine.values import as_number
from assign.errors import Invalid
from assign.services.config.metrics import MetricChange, NewMetric
from assign.services.config.settings.durations import read_duration
from assign.services.config.settings.metric_settings import Measure
from assign.services.fields import validate
from assign.stats.plan import Better


def _duration(context: click.Context, option: click.Parameter, text: str | None) -> object:
    try:
        return text and read_duration(text)
    except Invalid as error:
        raise click.BadParameter(error.message) from None


def _number(context: click.Context, option: click.Parameter, text: str | None) -> object:
    if text and as_number(text) is None:
        raise click.BadParameter("must be a number, such as 99 or 12.5")
    return text and as_number(text)


_settings_options = with_options(
    click.option("--kind", type=click.Choice(get_args(Measure))),
    click.option("--event", metavar="NAME", help="The events that it reads."),
    click.option("--numerator", metavar="METRIC", help="For a ratio."),
    click.option("--denominator", metavar="METRIC", help="For a ratio."),
    click.option(
        "--delay",
        "delay_seconds",
        metavar="DURATION",
        callback=_duration,
        help="Events count from this long after exposure, such as 7d or 36h.",
    ),
    click.option(
        "--window",
        "window_seconds",
        metavar="DURATION",
        callback=_duration,
        help="They count for this long after the delay.",
    ),
    click.option("--cap-value", metavar="NUMBER", callback=_number, help="On a unit's number."),
    click.option("--cap-percentile", metavar="NUMBER", callback=_number, help="Such as 99."),
    click.option("--better", type=click.Choice(get_args(Better))),
    click.option("--name"),
    click.option("--description"),
    click.option(
        "--file",
        type=click.File("rb"),
        help="Any settings, such as filters, as the API's JSON body; - for stdin. Options win.",
    ),
    click.option("--reason", help="Why, for the history."),
)
_WHEN_EMPTY = {"delay_seconds": 0} | dict.fromkeys(
    ("event", "numerator", "denominator", "window_seconds", "cap_value", "cap_percentile")
)


@click.group()
def command() -> None:
    """List, show, create, change and delete metrics."""


@command.command("list")
def list_() -> None:
    """List the metrics."""
    listed = open_api().call(metrics.list_metrics)
    rows = [
        [m.key, m.measure, m.event or " / ".join(m.parts), m.better, ", ".join(m.experiments)]
        for m in listed.metrics
    ]
    rows += [[m.key, "unreadable", m.problem, "", ""] for m in listed.unreadable]
    print_table(["key", "kind", "of", "better", "experiments"], sorted(rows))


@command.command()
@click.argument("key")
def show(key: str) -> None:
    """Print a metric as JSON."""
    print_json(open_api().call(metrics.get_metric, key))


@command.command()
@click.argument("key")
@_settings_options
def create(key: str, **options: Any) -> None:
    """Create a metric."""
    new = validate(NewMetric, request_body(options, _WHEN_EMPTY) | {"key": key})
    print_json(open_api().call(metrics.create_metric, new))


@command.command()
@click.argument("key")
@_settings_options
@click.option("--revision", type=int, help="Refuse if the metric has changed since this one.")
def change(key: str, **options: Any) -> None:
    """Change the settings that are given, and keep the others. An empty value clears one."""
    api = open_api()
    body = {"revision": api.call(metrics.get_metric, key).revision}
    wanted = validate(MetricChange, body | request_body(options, _WHEN_EMPTY))
    print_json(api.call(metrics.change_metric, key, wanted))


@command.command()
@click.argument("key")
def delete(key: str) -> None:
    """Delete a metric that no experiment or ratio uses."""
    open_api().call(metrics.delete_metric, key)
