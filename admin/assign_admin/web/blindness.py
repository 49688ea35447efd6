"""What each page can tell about a blind draw. One that is not listed tells everything."""

from collections.abc import Callable, Collection

from flask import g, request

from assign.services.config.records import Experiment
from assign.services.reviews import route_guard
from assign.services.reviews.route_guard import Request, Tells, guarding, is_guarded
from assign_admin.web import current
from assign_admin.web.routing import Answer, Page

_PAGES = {
    Tells.NOTHING: (
        "calculator.index",
        "history.index",
        "holdouts.index",
        "holdouts.show",
        "home.index",
        "layers.index",
        "layers.show",
        "listing.index",
        "lookup.index",
        "metrics.index",
        "metrics.show",
        "results.of_holdout",
        "results.refresh_holdout",
        "reviews.index",
        "reviews.overview",
        "sign_in.account",
        "sign_in.sign_out",
        "standing.show",
    ),
    Tells.RATES: ("reports.rates_csv", "reports.report"),
    Tells.DRAW: (
        "reports.spreadsheet",
        "reports.verdicts",
        "reports.verdicts_csv",
        "workbench.claim",
        "workbench.item",
    ),
    Tells.SETTINGS: ("experiment.code", "experiment.overview", "history.of_experiment"),
    Tells.USERS: (
        "health.index",
        "qa.index",
        "results.of_experiment",
        "results.refresh_experiment",
    ),
}
TELLS = {endpoint: tells for tells, endpoints in _PAGES.items() for endpoint in endpoints}


def guarded(page: Page, view: Callable[..., Answer]) -> Callable[..., Answer]:
    """Sets `g.blind`, by which the page warns an editor."""
    tells = TELLS.get(page.endpoint, Tells.EVENTS)

    def guarded_view(**arguments: str) -> Answer:
        key = arguments["key"] if page.path.startswith("/experiments/<key>") else None
        draw_id = arguments["draw_id"] if page.path.startswith("/draws/<draw_id>") else None
        path = page.path.replace("<key>", key or "<key>").replace("<draw_id>", draw_id or "")
        opened, role = request.script_root + path, current.account().role
        asked = Request(current.actor(), role, opened, tells, key, draw_id)
        with guarding(current.database(), asked) as at_stake:
            if at_stake:
                g.blind = "warned" if tells is Tells.SETTINGS else "named"
            return view(**arguments)

    return guarded_view if is_guarded(page.permission) else view


def without_withheld(experiments: list[Experiment]) -> list[Experiment]:
    """For a page about many experiments. It then says that some are left out."""
    withheld = route_guard.withheld_experiments(current.database(), current.account().role)
    kept = [experiment for experiment in experiments if experiment.key not in withheld]
    if len(kept) < len(experiments):
        g.blind = "withheld"
    return kept


def under_review() -> set[str]:
    """The experiments that have an open, blind draw."""
    return route_guard.sealed_experiments(current.database())


def record_look(experiments: Collection[str]) -> None:
    """For a page about many experiments, with those whose groups it is about to show."""
    opened = request.script_root + str(request.url_rule)
    if route_guard.record_look(current.database(), current.actor(), opened, experiments):
        g.blind = "named"
