from typing import Any, get_args

import click

from assign.api.routes import experiments, housekeeping
from assign.cli.api import open_api
from assign.cli.context import (
    print_json,
    print_table,
    reason_option,
    request_body,
    with_options,
)
from assign.engine.allocation import shares
from assign.engine.times import parse_time
from assign.engine.units import USER_ID
from assign.engine.values import as_number
from assign.errors import Invalid
from assign.services.config.previews import PreviewRequest
from assign.services.config.settings.experiment_settings import (
    ExperimentChange,
    Group,
    NewExperiment,
    Restart,
    Status,
    WinnerFor,
)
from assign.services.fields import validate

_settings_options = with_options(
    click.option(
        "--group",
        "groups",
        multiple=True,
        metavar="KEY=WEIGHT",
        help="Once for every group. A group that exists keeps its payload and name.",
    ),
    click.option("--status", type=click.Choice(get_args(Status))),
    click.option(
        "--unit",
        metavar="NAME",
        help="What is randomised: user_id, the default, or an attribute such as account_id.",
    ),
    click.option(
        "--assigned-elsewhere/--assigned-here",
        default=None,
        help="Another system assigns, and its exposures are reported or loaded.",
    ),
    click.option("--public/--private", default=None, help="Whether browser tokens get its groups."),
    click.option("--traffic", type=float, metavar="PERCENT"),
    click.option(
        "--ramp-plan",
        metavar="STEPS",
        help="Such as '1% for a day, 10% for two, then 50%'. An empty value removes it.",
    ),
    click.option(
        "--pause-on-harm/--no-pause-on-harm", default=None, help="A harmed guardrail pauses it."
    ),
    click.option("--name"),
    click.option("--hypothesis"),
    click.option("--owner"),
    click.option(
        "--tag", "tags", multiple=True, help="Once for every tag. An empty value removes them all."
    ),
    click.option("--layer", metavar="KEY", help="An empty value takes it out of its layer."),
    click.option("--holdout", metavar="KEY", help="An empty value detaches its holdout."),
    click.option("--start-at", metavar="TIME"),
    click.option("--end-at", metavar="TIME"),
    click.option(
        "--metric",
        "metrics",
        multiple=True,
        metavar="KEY[=ROLE]",
        help="Once for every metric: a goal, unless the role is guardrail or secondary. "
        "An empty value removes them all.",
    ),
    click.option("--control", metavar="GROUP", help="By default, the first group."),
    click.option("--planned-units", type=int, metavar="N", help="How many it should need."),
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
)
_filter_options = with_options(
    click.option("--tag", help="Only those with this tag."),
    click.option("--owner", help="Only those with this name or address among their owners."),
)
_WHEN_EMPTY = dict.fromkeys(("layer", "holdout", "start_at", "end_at", "winner", "control"))


def _settings_from(options: dict[str, Any], current_groups: list[Group]) -> dict[str, Any]:
    """The body that the API would take for these options."""
    body = request_body(options, _WHEN_EMPTY)
    if options["groups"]:
        existing = {group.key: dict(group) for group in current_groups}
        groups = map(_group, options["groups"])
        body["groups"] = [existing.get(group["key"], {}) | group for group in groups]
    if options["tags"]:
        body["tags"] = [tag for tag in options["tags"] if tag]
    if options["metrics"]:
        named = (option.partition("=") for option in options["metrics"] if option)
        body["metrics"] = [{"key": key, "role": role or "goal"} for key, _, role in named]
    return body


def _group(option: str) -> dict[str, Any]:
    key, _, weight = option.rpartition("=")
    if not key or as_number(weight) is None:
        raise Invalid(f"{option!r} must look like control=50", field="--group")
    return {"key": key, "weight": as_number(weight)}


@click.group()
def command() -> None:
    """List, show, create, change, restart and explain experiments."""


@command.command("list")
@_filter_options
def list_(**filters: str | None) -> None:
    """List the experiments."""
    wanted = validate(experiments.ExperimentFilter, filters)
    listed, rows = open_api().call(experiments.list_experiments, wanted), []
    for experiment in listed.experiments:
        split = shares(experiment.weights).items()
        groups = ", ".join(f"{key} {float(100 * share):.4g}%" for key, share in split)
        traffic, phase = f"{experiment.traffic:g}%", str(experiment.phase)
        if (progress := experiment.ramp_progress) and progress.state != "finished":
            traffic += " (ramp halted)" if progress.state == "halted" else " (ramping)"
        if experiment.unit != USER_ID:
            groups += f" (by {experiment.unit})"
        if experiment.assigned_elsewhere:
            groups += " (assigned elsewhere)"
        if experiment.public:
            groups += " (public)"
        if experiment.tags:
            groups += f" (tags: {', '.join(experiment.tags)})"
        rows.append([experiment.key, experiment.state, traffic, phase, groups])
    for record in listed.unreadable:
        rows.append([record.key, "unreadable", "", "", record.problem])
    rows += [[key, "withheld", "", "", "it is under blind review"] for key in listed.withheld]
    print_table(["key", "status", "traffic", "phase", "groups"], sorted(rows))


@command.command()
@_filter_options
def stale(**filters: str | None) -> None:
    """List those that are decided but running, have no traffic, or are over but still asked for."""
    wanted = validate(housekeeping.UpkeepFilter, filters | {"stale": True})
    rows = [
        [
            each.key,
            each.stale or "",
            f"{each.last_exposure_at:%Y-%m-%d %H:%M} UTC" if each.last_exposure_at else "never",
            each.advice,
        ]
        for each in open_api().call(housekeeping.list_upkeep, wanted).experiments
    ]
    print_table(["key", "stale", "last exposure", "advice"], rows)


@command.command()
@click.argument("key")
def show(key: str) -> None:
    """Print an experiment as JSON."""
    print_json(open_api().call(experiments.get_experiment, key))


@command.command()
@click.argument("key")
@_settings_options
def create(key: str, **options: Any) -> None:
    """Create an experiment. It is a draft unless --status says otherwise."""
    settings = validate(NewExperiment, _settings_from(options, []) | {"key": key})
    print_json(open_api().call(experiments.create_experiment, settings))


@command.command()
@click.argument("key")
@_settings_options
@click.option("--revision", type=int, help="Refuse if the experiment has changed since this one.")
@click.option("--confirm-moves", is_flag=True, default=None, help="Allow users to change group.")
@click.option("--free-layer", is_flag=True, default=None, help="On stopping, free its traffic.")
@click.option("--resume-ramp", is_flag=True, default=None, help="Let a halted ramp plan go on.")
@click.option("--dry-run", is_flag=True, help="Show who would be affected and save nothing.")
def change(key: str, dry_run: bool, **options: Any) -> None:
    """Change the settings that are given, and keep the others."""
    api = open_api()
    current = api.call(experiments.get_experiment, key)
    body = {"revision": current.revision} | _settings_from(options, current.groups)
    if dry_run:
        print_json(api.call(experiments.preview_change, key, validate(PreviewRequest, body)))
    else:
        wanted = validate(ExperimentChange, body)
        print_json(api.call(experiments.change_experiment, key, wanted))


@command.command()
@click.argument("key")
@reason_option
@click.confirmation_option(prompt="Every user will be assigned afresh. Restart?")
def restart(key: str, reason: str) -> None:
    """Reshuffle every user, with a new salt and phase."""
    api = open_api()
    revision = api.call(experiments.get_experiment, key).revision
    request = validate(Restart, {"revision": revision, "reason": reason})
    print_json(api.call(experiments.restart_experiment, key, request))


@command.command()
@click.argument("key")
@click.argument("user_id")
@click.option("--attributes", default="{}", metavar="JSON", help="The user's attributes, and unit.")
@click.option("--at", metavar="TIME", help="A past time, such as 2026-03-01T09:30:00Z.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def explain(key: str, user_id: str, attributes: str, at: str | None, as_json: bool) -> None:
    """Show each step of a user's decision."""
    moment = parse_time(at, "--at") if at else None
    query = {"user_id": user_id, "attributes": attributes, "at": moment}
    explanation = open_api().call(
        experiments.explain, key, validate(experiments.ExplainQuery, query)
    )
    if as_json:
        print_json(explanation)
        return
    for step in explanation.steps:
        click.echo(f"{step.name:10} {step.detail}")
    click.echo(
        f"\n{explanation.group or 'No group'} ({explanation.reason}), "
        f"under config version {explanation.config_version}"
    )
