"""An experiment's overview, and the code that calls it."""

from datetime import UTC, datetime

from flask import render_template

from assign.services.access.roles import Permission
from assign.services.health.checks import summarise_health
from assign.services.health.housekeeping import read_upkeep
from assign_admin.presenters.differences import describe_sampler
from assign_admin.presenters.snippets import example_user, page_snippets, snippets
from assign_admin.views.results import summaries
from assign_admin.web import current
from assign_admin.web.routing import Answer, Pages

page = Pages()


@page("GET /experiments/<key>", Permission.READ)
def overview(key: str) -> Answer:
    experiment = current.experiment(key)
    return render_template(
        "experiments/overview.html",
        experiment=experiment,
        health=summarise_health(current.worker(), [experiment])[key],
        result=summaries([experiment]).get(key),
        upkeep=read_upkeep(current.database(), [experiment])[key],
        now=datetime.now(UTC),
        samplers={sampler.key: describe_sampler(dict(sampler)) for sampler in experiment.samplers},
    )


@page("GET /experiments/<key>/code", Permission.READ)
def code(key: str) -> Answer:
    experiment = current.experiment(key)
    user = example_user(experiment)
    return render_template(
        "experiments/code.html",
        experiment=experiment,
        user=user,
        snippets=snippets(experiment, user),
        page_snippets=page_snippets(experiment, user) if experiment.public else {},
    )
