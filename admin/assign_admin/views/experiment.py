"""An experiment's overview, and the code that calls it."""

from flask import render_template

from assign.services.audit.health import summarise_health
from assign.services.roles import Permission
from assign_admin import current
from assign_admin.differences import describe_sampler
from assign_admin.example_user import example_user
from assign_admin.routing import Answer, Pages
from assign_admin.snippets import snippets

page = Pages()


@page("GET /experiments/<key>", Permission.READ)
def overview(key: str) -> Answer:
    experiment = current.experiment(key)
    return render_template(
        "experiments/overview.html",
        experiment=experiment,
        health=summarise_health(current.worker(), [experiment])[key],
        samplers={sampler.key: describe_sampler(dict(sampler)) for sampler in experiment.samplers},
    )


@page("GET /experiments/<key>/code", Permission.READ)
def code(key: str) -> Answer:
    experiment = current.experiment(key)
    return render_template(
        "experiments/code.html",
        experiment=experiment,
        user=example_user(experiment),
        snippets=snippets(experiment),
    )
