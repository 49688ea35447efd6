from typing import Annotated

from flask import Response
from pydantic import Field

from assign.api.downloads import DOWNLOAD, FormatQuery, download
from assign.api.endpoints import Call, Router
from assign.services.audit import exports, health
from assign.services.experiments import list_experiments
from assign.services.fields import Model
from assign.services.roles import Permission

route = Router("Events and exposures")


class PhaseQuery(Model):
    phase: Annotated[int, Field(ge=1)] | None = None
    """The current one, by default."""


class HealthList(Model):
    experiments: dict[str, health.HealthSummary]


@route("GET /v1/experiments/{key}/health", Permission.READ)
def get_health(call: Call, key: str, query: PhaseQuery) -> health.Health:
    """Exposed users, the sample ratio test, and mismatches with the central salt."""
    return health.read_health(call.worker, key, query.phase)


@route("GET /v1/health", Permission.READ)
def list_health(call: Call) -> HealthList:
    """The health of every experiment's current phase, in short."""
    summaries = health.summarise_health(call.worker, list_experiments(call.database))
    return HealthList(experiments=summaries)


@route("GET /v1/experiments/{key}/exposures", Permission.READ, responses=DOWNLOAD)
def export_exposures(call: Call, key: str, query: FormatQuery) -> Response:
    """Each user's first exposure for every phase and group, as CSV or JSON Lines."""
    lines = exports.exposure_lines(call.worker, key, query.format)
    return download(f"{key}-exposures", query.format, lines)
