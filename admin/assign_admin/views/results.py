"""Did it win, by how much, and can we stop?"""

from collections.abc import Sequence
from urllib.parse import urlencode

from flask import render_template, request, url_for

from assign.engine.exposures import HELD_OUT, INCLUDED
from assign.errors import AssignError
from assign.services.access.roles import Permission
from assign.services.config.records import Experiment, Holdout
from assign.services.fields import validate
from assign.services.health.checks import summarise_health
from assign.services.results.reading import read_holdout_results, read_results, read_states
from assign.services.results.report import FreshQuery, Results, ResultsQuery
from assign.services.results.wording import amount, lift
from assign.services.reviews import route_guard
from assign_admin.presenters import charts, snippets
from assign_admin.presenters.results import Sheet, Summary, summary
from assign_admin.web import blindness, cookies, current
from assign_admin.web.routing import Answer, Pages

_VIEW = ("phase", "by", "metric")

page = Pages()


@page("GET /experiments/<key>/results", Permission.READ)
def of_experiment(key: str) -> Answer:
    experiment, asked = current.experiment(key), request.args
    segments = experiment.segments
    by = asked["by"] if asked.get("by") in segments else next(iter(segments), None)
    given = {"phase": asked.get("phase", type=int), "by": by}
    results = read_results(current.worker(), key, validate(ResultsQuery, given), wait=False)
    is_current = results.phase == experiment.phase
    return _show(
        "experiments/results.html",
        results,
        experiment=experiment,
        colours=charts.group_colours(experiment),
        is_current=is_current,
        health=summarise_health(current.worker(), [experiment])[key] if is_current else None,
        has_metrics=bool(current.config().metrics),
        exposing=snippets.exposing,
    )


@page("GET /experiments/<key>/results/refresh", Permission.READ)
def refresh_experiment(key: str) -> Answer:
    query = validate(ResultsQuery, {"phase": request.args.get("phase", type=int), "fresh": True})
    read_results(current.worker(), key, query)
    return _refreshed(url_for("results.of_experiment", key=key))


@page("GET /holdouts/<key>/results", Permission.READ)
def of_holdout(key: str) -> Answer:
    holdout = current.record(Holdout, key)
    return _show(
        "holdouts/results.html",
        read_holdout_results(current.worker(), key, FreshQuery(), wait=False),
        holdout=holdout,
        members=current.members(Holdout)[key],
        colours={HELD_OUT: charts.colour(0), INCLUDED: charts.colour(1)},
    )


@page("GET /holdouts/<key>/results/refresh", Permission.READ)
def refresh_holdout(key: str) -> Answer:
    read_holdout_results(current.worker(), key, FreshQuery(fresh=True))
    return _refreshed(url_for("results.of_holdout", key=key))


def summaries(experiments: Sequence[Experiment]) -> dict[str, Summary]:
    """Of those that have metrics."""
    blind, is_withheld = blindness.under_review(), route_guard.is_kept_blind(current.account().role)
    return {
        key: summary(state, is_blind=key in blind, is_withheld=is_withheld)
        for key, state in read_states(current.database(), experiments).items()
    }


def figures_to_keep(experiment: Experiment) -> Sheet | None:
    """Those that a stop keeps, or has kept. No fault of theirs may stand in the way of a stop."""
    if not experiment.metrics or experiment.key in blindness.under_review():
        return None
    try:
        results = read_results(current.worker(), experiment.key, ResultsQuery(), wait=False)
    except AssignError:
        return None
    kept = results.decision if experiment.status == "stopped" else None
    return Sheet(kept.figures if kept else results)


def _refreshed(path: str) -> Answer:
    return cookies.done("The figures include all that has been received.", _with_view(path))


def _with_view(path: str) -> str:
    """With the phase, metric and segment that are on show."""
    view = {name: value for name, value in request.args.items() if name in _VIEW}
    return f"{path}?{urlencode(view)}" if view else path


def _show(template: str, results: Results, **context: object) -> Answer:
    asked = request.args
    kept = results.decision if asked.get("at") == "stop" else None
    sheet = Sheet(kept.figures if kept else results, asked.get("metric"))
    metrics = current.config().metrics
    silent = (metrics.get(each.key) for each in sheet.silent if not kept)
    lacking = next((each for each in silent if each and each.event), None)
    return render_template(
        template,
        results=results,
        sheet=sheet,
        is_kept=bool(kept),
        tracking=snippets.tracking(lacking, results.unit) if lacking else {},
        refresh=_with_view(f"{request.script_root}{request.path}/refresh"),
        amount=amount,
        lift=lift,
        **context,
    )
