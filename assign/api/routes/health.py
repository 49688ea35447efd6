from typing import Annotated

from pydantic import Field

from assign.api.endpoints import Call, Router
from assign.services.access.roles import Permission
from assign.services.config.experiments import list_experiments
from assign.services.fields import Model
from assign.services.health import checks
from assign.services.reviews.route_guard import withheld_experiments

route = Router("Events and exposures")


class PhaseQuery(Model):
    phase: Annotated[int, Field(ge=1)] | None = None
    """The current one, by default."""


class HealthList(Model):
    experiments: dict[str, checks.HealthSummary]
    withheld: list[str]
    """Left out for a reviewer, as they have an open, blind draw."""


@route("GET /v1/experiments/{key}/health", Permission.READ)
def get_health(call: Call, key: str, query: PhaseQuery) -> checks.Health:
    """Exposed users, the sample ratio test, mismatches with the salt, and refused reports."""
    return checks.read_health(call.worker, key, query.phase)


@route("GET /v1/health", Permission.READ)
def list_health(call: Call) -> HealthList:
    """The health of every experiment's current phase, in short."""
    withheld = withheld_experiments(call.database, call.role)
    shown = [each for each in list_experiments(call.database) if each.key not in withheld]
    summaries = checks.summarise_health(call.worker, shown)
    return HealthList(experiments=summaries, withheld=sorted(withheld))
