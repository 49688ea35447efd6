"""Health checks for load balancers and orchestrators."""

from typing import Literal

from assign.api.endpoints import JSON_HEADERS, Call, Reply, Router
from assign.api.replies import json_reply
from assign.errors import Unavailable
from assign.server.readiness import Problem
from assign.services.fields import Model

route = Router("Health checks")

_REASONS = {
    "config": "the database answers, but this worker cannot load its config",
    "disk": "exposures cannot be written to the data folder",
    "moved": "this store has moved to PostgreSQL",
}


class Liveness(Model):
    status: str


class Readiness(Model):
    status: Literal["ok", "degraded"]
    problems: list[Problem]
    config_version: int
    config_age_seconds: float
    """Since the store last confirmed this config."""
    set_aside_lines: int
    """Of the spool, since this server started. They could not be stored as exposures."""
    store_notice: str | None
    """For a day after the store was found replaced or restored, which of the two."""


@route("GET /healthz", None, inline=True, answer=Liveness)
def liveness(call: Call) -> Reply:
    """The process is serving."""
    return json_reply({"status": "ok"})


@route("GET /readyz", None, inline=True, answer=Readiness)
def readiness(call: Call) -> Reply:
    """Should this server get traffic?

    503 is for a fault of its own. In a database outage it still decides, and is `degraded`.
    """
    config, monitor = call.worker.config, call.worker.readiness
    problems = monitor.problems()
    if monitor.should_step_aside(problems):
        reasons = "; ".join(_REASONS[problem] for problem in problems if problem in _REASONS)
        raise Unavailable(reasons, code="not_ready")
    answer = Readiness(
        status="degraded" if problems else "ok",
        problems=problems,
        config_version=config.current.snapshot.config_version,
        config_age_seconds=round(config.age_seconds, 3),
        set_aside_lines=monitor.set_aside_lines,
        store_notice=config.notice.kind if config.notice else None,
    )
    return 200, JSON_HEADERS, answer.model_dump_json().encode()
