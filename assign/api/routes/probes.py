"""Health checks for load balancers and orchestrators."""

from assign.api.endpoints import Call, Reply, Router
from assign.api.replies import json_reply
from assign.services.fields import Model

route = Router("Health checks")


class Liveness(Model):
    status: str


class Readiness(Liveness):
    config_version: int
    config_age_seconds: float
    """Since the store last confirmed this config."""


@route("GET /healthz", None, inline=True, answer=Liveness)
def liveness(call: Call) -> Reply:
    """The process is serving."""
    return json_reply({"status": "ok"})


@route("GET /readyz", None, inline=True, answer=Readiness)
def readiness(call: Call) -> Reply:
    """The worker holds a config and can decide."""
    config = call.worker.config
    return json_reply(
        {
            "status": "ok",
            "config_version": config.current.snapshot.config_version,
            "config_age_seconds": round(config.age_seconds, 3),
        }
    )
