from assign.api.endpoints import MAX_BATCH_BODY_BYTES, Call, Router
from assign.services.access.roles import Permission
from assign.services.results import reading, warehouse
from assign.services.results.report import FreshQuery, Results, ResultsQuery
from assign.services.results.warehouse import DialectQuery, LoadedSums, PhaseQuery, Sql, SqlQuery
from assign.services.reviews.route_guard import record_look

route = Router("Results")

_RESULTS = "/v1/experiments/{key}/results"
_OF_HOLDOUT = "/v1/holdouts/{key}/results"


@route(f"GET {_RESULTS}", Permission.READ)
def get_results(call: Call, key: str, query: ResultsQuery) -> Results:
    """Each metric's lift with its interval, and what the goals and guardrails say together.

    These are the stored figures, which are as old as `as_of` says.
    """
    return reading.read_results(call.worker, key, query)


@route(f"GET {_OF_HOLDOUT}", Permission.READ)
def get_holdout_results(call: Call, key: str, query: FreshQuery) -> Results:
    """Those whom a holdout lets in against those whom it keeps out, on its experiments' metrics."""
    return reading.read_holdout_results(call.worker, key, query)


@route(f"GET {_RESULTS}/sql", Permission.READ)
def get_results_sql(call: Call, key: str, query: SqlQuery) -> Sql:
    """The query that gives these results' sums in a warehouse."""
    return warehouse.warehouse_sql(call.worker, key, query)


@route(f"PUT {_RESULTS}/sums", Permission.EDIT, max_body_bytes=MAX_BATCH_BODY_BYTES, resumable=True)
def put_sums(call: Call, key: str, body: LoadedSums) -> Results:
    """Load that query's output. The phase's results then come from it."""
    results = warehouse.load_sums(call.worker, key, body)
    record_look(call.database, call.actor, f"PUT {_RESULTS.format(key=key)}/sums", [key])
    return results


@route(f"DELETE {_RESULTS}/sums", Permission.EDIT, resumable=True)
def drop_sums(call: Call, key: str, query: PhaseQuery) -> Results:
    """Drop the loaded sums, and go back to the store's own data."""
    results = warehouse.drop_sums(call.worker, key, query)
    record_look(call.database, call.actor, f"DELETE {_RESULTS.format(key=key)}/sums", [key])
    return results


@route(f"GET {_OF_HOLDOUT}/sql", Permission.READ)
def get_holdout_sql(call: Call, key: str, query: DialectQuery) -> Sql:
    """The query that gives a holdout's sums in a warehouse."""
    return warehouse.holdout_sql(call.worker, key, query)


@route(
    f"PUT {_OF_HOLDOUT}/sums", Permission.EDIT, max_body_bytes=MAX_BATCH_BODY_BYTES, resumable=True
)
def put_holdout_sums(call: Call, key: str, body: LoadedSums) -> Results:
    """Load that query's output. The holdout's results then come from it."""
    return warehouse.load_sums(call.worker, key, body, "holdout")


@route(f"DELETE {_OF_HOLDOUT}/sums", Permission.EDIT, resumable=True)
def drop_holdout_sums(call: Call, key: str) -> Results:
    """Drop a holdout's loaded sums, and go back to the store's own data."""
    return warehouse.drop_sums(call.worker, key, PhaseQuery(), "holdout")
