"""Exports of the stored exposures. Each answers with the cursor from which the next goes on."""

from flask import Response

from assign.api.downloads import PARQUET_DOWNLOAD, download
from assign.api.endpoints import Call, Router
from assign.services.access.roles import Permission
from assign.services.ingest import exposure_exports
from assign.services.ingest.exposure_exports import Export, ExportFormat, ExportRange

route = Router("Events and exposures")


class ExportQuery(ExportRange):
    format: ExportFormat = "csv"


@route("GET /v1/exposures", Permission.READ, responses=PARQUET_DOWNLOAD)
def export_all_exposures(call: Call, query: ExportQuery) -> Response:
    """The exposures of every experiment that were stored after a cursor."""
    return _download("exposures", exposure_exports.export_all(call.worker, query), query.format)


@route("GET /v1/experiments/{key}/exposures", Permission.READ, responses=PARQUET_DOWNLOAD)
def export_exposures(call: Call, key: str, query: ExportQuery) -> Response:
    """Each unit's first exposure for every phase and group.

    While exposures that were answered may be waiting to be stored, it is a 503 `behind`.
    """
    export = exposure_exports.export_experiment(call.worker, key, query)
    return _download(f"{key}-exposures", export, query.format)


@route("GET /v1/holdouts/{key}/exposures", Permission.READ, responses=PARQUET_DOWNLOAD)
def export_holdout_members(call: Call, key: str, query: ExportQuery) -> Response:
    """The units that the holdout was asked about, as `held_out` or `included`."""
    export = exposure_exports.export_holdout(call.worker, key, query)
    return _download(f"{key}-members", export, query.format)


def _download(name: str, export: Export, format: ExportFormat) -> Response:
    response, stored = download(name, format, export.chunks(format)), export.completeness
    response.headers["Assign-Complete"] = str(not (stored.behind or stored.silent_replicas)).lower()
    response.headers["Assign-Cursor"] = str(export.cursor)
    return response
