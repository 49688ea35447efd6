from assign.api.endpoints import Call, Router
from assign.services.access.roles import Permission
from assign.services.fields import Model
from assign.services.reviews import standing, trends
from assign.services.reviews.standing import NewStanding, Standing, StandingChange

route = Router("Standing reviews")

_STANDING = "/v1/standing-reviews/{standing_id}"


class StandingList(Model):
    standing_reviews: list[Standing]


@route("POST /v1/experiments/{key}/standing-reviews", Permission.EDIT, status=201)
def create_standing_review(call: Call, key: str, body: NewStanding) -> Standing:
    """Freeze a draw of each week's events from now on."""
    call.worker.catch_up()
    return standing.create_standing(call.database, call.actor, key, body)


@route("GET /v1/experiments/{key}/standing-reviews", Permission.READ)
def list_standing_reviews(call: Call, key: str) -> StandingList:
    """The experiment's standing reviews, ended ones last."""
    return StandingList(standing_reviews=standing.list_standing(call.database, key))


@route(f"GET {_STANDING}", Permission.READ)
def get_standing_review(call: Call, standing_id: str) -> Standing:
    """A standing review's schedule and settings."""
    return standing.get_standing(call.database, standing_id)


@route(f"PATCH {_STANDING}", Permission.EDIT)
def change_standing_review(call: Call, standing_id: str, body: StandingChange) -> Standing:
    """Change the size or the review settings of the weeks to come."""
    return standing.change_standing(call.database, call.actor, standing_id, body)


@route(f"POST {_STANDING}/end", Permission.EDIT)
def end_standing_review(call: Call, standing_id: str) -> Standing:
    """Freeze no more weeks. The draws so far stay as they are."""
    return standing.end_standing(call.database, call.actor, standing_id)


@route(f"GET {_STANDING}/weeks", Permission.READ)
def list_weeks(call: Call, standing_id: str, query: trends.WeekRange) -> trends.Trend:
    """Each week's draw, with each verdict's rate by group."""
    return trends.read_trend(call.database, standing_id, query)
