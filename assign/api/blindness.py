"""What each endpoint can tell about a blind draw. One that is not listed tells everything."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext

from assign.api.endpoints import Call, Endpoint
from assign.services.reviews.route_guard import Request, Tells, guarding, is_guarded

_EXPERIMENT, _DRAW = "/v1/experiments/{key}", "/v1/draws/{draw_id}"
_PATHS = {
    Tells.NOTHING: (
        "/metrics",
        "/v1/experiments",
        f"{_EXPERIMENT}/draws",
        f"{_EXPERIMENT}/standing-reviews",
        "/v1/standing-reviews/{standing_id}",
        "/v1/standing-reviews/{standing_id}/weeks",
        "/v1/health",
        "/v1/history",
        "/v1/holdouts",
        "/v1/holdouts/{key}",
        "/v1/holdouts/{key}/exposures",
        "/v1/holdouts/{key}/results",
        "/v1/holdouts/{key}/results/sql",
        "/v1/housekeeping",
        "/v1/layers",
        "/v1/layers/{key}",
        "/v1/metrics",
        "/v1/metrics/{key}",
        "/v1/settings",
        f"{_DRAW}/review",
    ),
    Tells.RATES: (f"{_DRAW}/report", f"{_DRAW}/report/export"),
    Tells.DRAW: (
        f"{_DRAW}/claim",
        f"{_DRAW}/items/{{item_id}}",
        f"{_DRAW}/items/{{item_id}}/verdict",
        f"{_DRAW}/verdicts",
        f"{_DRAW}/verdicts/export",
    ),
    Tells.SETTINGS: (
        _EXPERIMENT,
        f"{_EXPERIMENT}/history",
        f"{_EXPERIMENT}/preview",
        f"{_EXPERIMENT}/results/sql",
    ),
    Tells.USERS: (
        "/v1/exposures",
        f"{_EXPERIMENT}/explain",
        f"{_EXPERIMENT}/exposures",
        f"{_EXPERIMENT}/health",
        f"{_EXPERIMENT}/results",
    ),
}
TELLS = {path: tells for tells, paths in _PATHS.items() for path in paths}


def guard(
    call: Call, endpoint: Endpoint, arguments: Mapping[str, object]
) -> AbstractContextManager[object]:
    if not is_guarded(endpoint.permission):
        return nullcontext()
    key = str(arguments["key"]) if endpoint.path.startswith(_EXPERIMENT) else None
    draw_id = str(arguments["draw_id"]) if endpoint.path.startswith(_DRAW) else None
    path = endpoint.path.replace("{key}", key or "{key}").replace("{draw_id}", draw_id or "")
    tells = TELLS.get(endpoint.path, Tells.EVENTS)
    request = Request(call.actor, call.token.role, f"{endpoint.method} {path}", tells, key, draw_id)
    return guarding(call.database, request)


def check_guardable(endpoint: Endpoint) -> None:
    """An inline endpoint cannot ask the database which draws are open."""
    is_harmless = TELLS.get(endpoint.path) is Tells.NOTHING
    if endpoint.inline and is_guarded(endpoint.permission) and not is_harmless:
        raise TypeError(f"{endpoint.path} is open to reviewers, so it cannot be inline")
