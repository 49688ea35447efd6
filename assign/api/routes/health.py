from typing import Annotated

from flask import Response
from pydantic import Field

from assign.api.downloads import DOWNLOAD, FormatQuery, download
from assign.api.endpoints import Call, Router
from assign.services.access.roles import Permission
from assign.services.config.experiments import list_experiments
from assign.services.fields import Model
from assign.services.health import checks
from assign.services.ingest import exposures
from assign.services.samples import exports

route = Router("Events and exposures")


class PhaseQuery(Model):
    phase: Annotated[int, Field(ge=1)] | None = None
    """The current one, by default."""


class ExportQuery(FormatQuery):
    allow_behind: bool = False
    """Export what is stored, even while more is waiting to be."""


class HealthList(Model):
    experiments: dict[str, checks.HealthSummary]


@route("GET /v1/experiments/{key}/health", Permission.READ)
def get_health(call: Call, key: str, query: PhaseQuery) -> checks.Health:
    """Exposed users, the sample ratio test, mismatches with the salt, and refused reports."""
    return checks.read_health(call.worker, key, query.phase)


@route("GET /v1/health", Permission.READ)
def list_health(call: Call) -> HealthList:
    """The health of every experiment's current phase, in short."""
    summaries = checks.summarise_health(call.worker, list_experiments(call.database))
    return HealthList(experiments=summaries)


@route("GET /v1/experiments/{key}/exposures", Permission.READ, responses=DOWNLOAD)
def export_exposures(call: Call, key: str, query: ExportQuery) -> Response:
    """Each user's first exposure for every phase and group, as CSV or JSON Lines.

    While exposures that were answered are still to be stored, it is a 503 with the code `behind`.
    """
    found = exposures.await_exposures(call.worker, key, allow_behind=query.allow_behind)
    lines = exports.exposure_lines(call.database, key, query.format)
    response = download(f"{key}-exposures", query.format, lines)
    response.headers["Assign-Complete"] = str(not (found.behind or found.silent_replicas)).lower()
    return response
