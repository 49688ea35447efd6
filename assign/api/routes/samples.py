from flask import Response

from assign.api.downloads import DOWNLOAD, FormatQuery, download
from assign.api.endpoints import Call, Router
from assign.audit.events.manifest import Manifest
from assign.services.access.roles import Permission
from assign.services.fields import Model
from assign.services.reviews import reviews, route_guard
from assign.services.samples import draws
from assign.services.samples.answers import Samples, SamplesAnswer
from assign.services.samples.estimates import (
    EstimateQuery,
    Estimates,
    estimate_groups,
    estimate_live,
)
from assign.services.samples.exports import sample_lines
from assign.services.samples.live_samples import DayRange, read_samples

route = Router("Samples and draws")

_SAMPLE = "/v1/experiments/{key}/samples/{sampler}"


class SampleEstimateQuery(EstimateQuery, DayRange):
    pass


class SampleExportQuery(FormatQuery, DayRange):
    pass


class DrawRequest(draws.NewDraw):
    review: reviews.ReviewSettings | None = None
    """The default settings, if left out."""


class DrawList(Model):
    draws: list[draws.DrawSummary]


@route(f"GET {_SAMPLE}", Permission.READ)
def get_sample(call: Call, key: str, sampler: str, query: DayRange) -> SamplesAnswer:
    """Each group's sample of a range of days, as it stands now."""
    return _read(call, key, sampler, query).answer()


@route(f"GET {_SAMPLE}/estimates", Permission.READ)
def estimate_sample(call: Call, key: str, sampler: str, query: SampleEstimateQuery) -> Estimates:
    """Counts, totals and percentiles of all events or a subset, and of each phase."""
    call.worker.catch_up()
    return estimate_live(call.database, key, sampler, query, query)


@route(f"GET {_SAMPLE}/export", Permission.READ, responses=DOWNLOAD)
def export_sample(call: Call, key: str, sampler: str, query: SampleExportQuery) -> Response:
    """The sample as CSV or JSON Lines."""
    lines = sample_lines(_read(call, key, sampler, query), query.format)
    return download(f"{key}-{sampler}", query.format, lines)


@route("POST /v1/experiments/{key}/draws", Permission.EDIT, status=201)
def create_draw(call: Call, key: str, body: DrawRequest) -> Manifest:
    """Freeze a sample.

    The answer is the manifest that `assign replay` reads. It lists each group's events, so a blind
    review's report names you as having looked.
    """
    call.worker.catch_up()
    database, actor = call.database, call.actor
    if body.review:
        draw_id = reviews.freeze(database, actor, key, body, body.review).draw_id
        manifest = draws.get_manifest(database, draw_id)
    else:
        manifest = draws.create_draw(database, actor, key, body)
    route_guard.record_look(database, actor, f"POST {call.path}", [key])
    return manifest


@route("GET /v1/experiments/{key}/draws", Permission.READ)
def list_draws(call: Call, key: str) -> DrawList:
    """The experiment's draws, newest first."""
    return DrawList(draws=draws.list_draws(call.database, key))


@route("GET /v1/draws/{draw_id}", Permission.READ)
def get_manifest(call: Call, draw_id: str) -> Manifest:
    """A draw's manifest."""
    return draws.get_manifest(call.database, draw_id)


@route("GET /v1/draws/{draw_id}/events", Permission.READ)
def get_draw_events(call: Call, draw_id: str) -> SamplesAnswer:
    """A draw's events."""
    return draws.draw_samples(call.database, draw_id).answer()


@route("GET /v1/draws/{draw_id}/estimates", Permission.READ)
def estimate_draw(call: Call, draw_id: str, query: EstimateQuery) -> Estimates:
    """Counts, totals and percentiles from a draw."""
    return estimate_groups(draws.draw_samples(call.database, draw_id), query)


@route("GET /v1/draws/{draw_id}/export", Permission.READ, responses=DOWNLOAD)
def export_draw(call: Call, draw_id: str, query: FormatQuery) -> Response:
    """A draw as CSV or JSON Lines."""
    lines = sample_lines(draws.draw_samples(call.database, draw_id), query.format)
    return download(f"draw-{draw_id}", query.format, lines)


def _read(call: Call, key: str, sampler: str, days: DayRange) -> Samples:
    call.worker.catch_up()
    return read_samples(call.database, key, sampler, days)
