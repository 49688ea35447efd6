from typing import Any

import click

from assign.cli.context import actor, open_database, print_json, print_table, reason_option
from assign.cli.experiment_options import settings_from, settings_options
from assign.engine.allocation import shares
from assign.engine.times import parse_time
from assign.engine.user_ids import user_id_text
from assign.services import experiments, previews
from assign.services.catalog import list_unreadable
from assign.services.experiment_settings import ExperimentChange, NewExperiment, Restart
from assign.services.explanations import explain_decision
from assign.services.fields import validate
from assign.services.json_input import read_attributes
from assign.services.records import Experiment


@click.group()
def command() -> None:
    """List, show, create, change, restart and explain experiments."""


@command.command("list")
def list_() -> None:
    """List the experiments."""
    database, rows = open_database(), []
    for experiment in experiments.list_experiments(database):
        split = shares(experiment.weights).items()
        groups = ", ".join(f"{key} {float(100 * share):.4g}%" for key, share in split)
        traffic, phase = f"{experiment.traffic:g}%", str(experiment.phase)
        rows.append([experiment.key, experiment.state, traffic, phase, groups])
    for record in list_unreadable(database, Experiment):
        rows.append([record.key, "unreadable", "", "", record.problem])
    print_table(["key", "status", "traffic", "phase", "groups"], sorted(rows))


@command.command()
@click.argument("key")
def show(key: str) -> None:
    """Print an experiment as JSON."""
    print_json(experiments.get_experiment(open_database(), key))


@command.command()
@click.argument("key")
@settings_options
def create(key: str, **options: Any) -> None:
    """Create an experiment. It is a draft unless --status says otherwise."""
    settings = validate(NewExperiment, settings_from(options, []) | {"key": key})
    print_json(experiments.create_experiment(open_database(), actor(), settings))


@command.command()
@click.argument("key")
@settings_options
@click.option("--revision", type=int, help="Refuse if the experiment has changed since this one.")
@click.option("--confirm-moves", is_flag=True, default=None, help="Allow users to change group.")
@click.option("--free-layer", is_flag=True, default=None, help="On stopping, free its traffic.")
@click.option("--dry-run", is_flag=True, help="Show who would be affected and save nothing.")
def change(key: str, dry_run: bool, **options: Any) -> None:
    """Change the settings that are given, and keep the others."""
    database = open_database()
    current = experiments.get_experiment(database, key)
    body = {"revision": current.revision} | settings_from(options, current.groups)
    if dry_run:
        request = validate(previews.PreviewRequest, body)
        print_json(previews.compare(*previews.before_and_after(database, key, request)))
    else:
        wanted = validate(ExperimentChange, body)
        print_json(experiments.change_experiment(database, actor(), key, wanted))


@command.command()
@click.argument("key")
@reason_option
@click.confirmation_option(prompt="Every user will be assigned afresh. Restart?")
def restart(key: str, reason: str) -> None:
    """Reshuffle every user, with a new salt and phase."""
    database = open_database()
    revision = experiments.get_experiment(database, key).revision
    request = validate(Restart, {"revision": revision, "reason": reason})
    print_json(experiments.restart_experiment(database, actor(), key, request))


@command.command()
@click.argument("key")
@click.argument("user_id")
@click.option("--attributes", default="{}", metavar="JSON", help="The user's attributes.")
@click.option("--at", metavar="TIME", help="A past time, such as 2026-03-01T09:30:00Z.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def explain(key: str, user_id: str, attributes: str, at: str | None, as_json: bool) -> None:
    """Show each step of a user's decision."""
    explanation = explain_decision(
        open_database(),
        key,
        user_id_text(user_id),
        read_attributes(attributes),
        parse_time(at, "--at") if at else None,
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
