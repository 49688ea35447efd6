"""The snapshot that SDKs decide from."""

from pydantic import RootModel
from werkzeug.http import parse_etags

from assign.api.endpoints import JSON_HEADERS, Call, Reply, Router
from assign.engine import ConfigDocument
from assign.services.access.roles import Permission
from assign.services.fields import Model
from assign.services.ingest.load_targets import LoadTarget, count_late_exposures, load_target

route = Router("Decisions")


class Config(RootModel[ConfigDocument]):
    pass


class LoadTargets(Model):
    experiments: dict[str, LoadTarget]
    late_exposures: dict[str, int]
    """Of the experiments that have any, in all phases: those too late for samples."""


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


@route("GET /v1/config/load-targets", Permission.DECIDE)
def list_load_targets(call: Call) -> LoadTargets:
    """What `assign load` checks and dates rows by."""
    call.worker.config.refresh()  # Another worker may just have created the experiment.
    experiments = call.worker.config.current.experiments
    return LoadTargets(
        experiments={key: load_target(each) for key, each in experiments.items()},
        late_exposures=count_late_exposures(call.database),
    )
