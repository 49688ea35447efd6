from assign.api.endpoints import Call, Router
from assign.api.routes.experiments import ExperimentFilter
from assign.services.access.roles import Permission
from assign.services.config.experiments import list_experiments
from assign.services.fields import Model
from assign.services.health.housekeeping import Upkeep, read_upkeep
from assign.services.reviews.route_guard import withheld_experiments

route = Router("Experiments")


class UpkeepFilter(ExperimentFilter):
    stale: bool = False
    """Only those that are."""


class UpkeepList(Model):
    experiments: list[Upkeep]


@route("GET /v1/housekeeping", Permission.READ)
def list_upkeep(call: Call, query: UpkeepFilter) -> UpkeepList:
    """Each experiment's last exposure, and whether it is stale."""
    withheld = withheld_experiments(call.database, call.role)
    found = filter(query.matches, list_experiments(call.database))
    upkeep = read_upkeep(call.database, [each for each in found if each.key not in withheld])
    return UpkeepList(
        experiments=[each for each in upkeep.values() if each.stale or not query.stale]
    )
