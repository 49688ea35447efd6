"""Who changed what, when and why."""

from flask import render_template, request

from assign.services.access.roles import Permission
from assign.services.config.history import HistoryPage, HistoryQuery, read_history
from assign.services.fields import validate
from assign.services.reviews.route_guard import without_withheld
from assign_admin.web import current
from assign_admin.web.routing import Answer, Pages

PAGE_SIZE = 20

page = Pages()


@page("GET /history", Permission.READ)
def index() -> Answer:
    kind = request.args.get("kind") or None
    return render_template("history.html", history=_read(kind, None), kind=kind)


@page("GET /experiments/<key>/history", Permission.READ)
def of_experiment(key: str) -> Answer:
    experiment = current.experiment(key)
    history = _read(experiment.kind, key)
    return render_template("experiments/history.html", experiment=experiment, history=history)


def _read(kind: str | None, key: str | None) -> HistoryPage:
    query = {"kind": kind, "key": key, "before_id": request.args.get("before"), "limit": PAGE_SIZE}
    database, role = current.database(), current.account().role
    history = read_history(database, validate(HistoryQuery, query), role)
    return without_withheld(database, role, history)
