"""The snapshot that SDKs decide from."""

from pydantic import RootModel
from werkzeug.http import parse_etags

from assign.api.endpoints import JSON_HEADERS, Call, Reply, Router
from assign.engine import ConfigDocument
from assign.services.access.roles import Permission

route = Router("Decisions")


class Config(RootModel[ConfigDocument]):
    pass


@route(
    "GET /v1/config",
    Permission.DECIDE,
    inline=True,
    answer=Config,
    responses={"304": {"description": "The config in `If-None-Match` is still current"}},
)
def get_config(call: Call) -> Reply:
    """Every experiment's definition, for deciding locally.

    Poll it with the last `ETag` in `If-None-Match`.
    """
    config = call.worker.config.current
    etag = "{}-{}".format(*config.identity)
    headers = [("etag", f'"{etag}"'), ("cache-control", "private, no-cache")]
    if parse_etags(call.headers.get("if-none-match")).contains_weak(etag):
        return 304, headers, b""
    return 200, JSON_HEADERS + headers, config.config_json
