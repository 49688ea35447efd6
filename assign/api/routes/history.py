from assign.api.endpoints import Call, Router
from assign.services.access.roles import Permission
from assign.services.config.experiments import get_experiment
from assign.services.config.history import HistoryPage, HistoryQuery, Paging, read_history
from assign.services.reviews.route_guard import without_withheld

route = Router("History")


@route("GET /v1/history", Permission.READ)
def list_changes(call: Call, query: HistoryQuery) -> HistoryPage:
    """Who changed what, when and why.

    Changes to tokens and accounts, and erasures, are listed for admins only. A reviewer gets none
    for an experiment that has an open, blind draw.
    """
    return without_withheld(call.database, call.role, read_history(call.database, query, call.role))


@route("GET /v1/experiments/{key}/history", Permission.READ)
def list_experiment_changes(call: Call, key: str, query: Paging) -> HistoryPage:
    """One experiment's changes."""
    experiment = get_experiment(call.database, key)
    return read_history(call.database, HistoryQuery(kind=experiment.kind, key=key, **dict(query)))
