from assign.api.endpoints import Call, Router
from assign.services.access.roles import Permission
from assign.services.config import holdouts
from assign.services.config.attachments import delete_unused
from assign.services.config.catalog import Unreadable, list_unreadable
from assign.services.config.holdouts import HoldoutChange, HoldoutUse, NewHoldout
from assign.services.config.records import Holdout
from assign.services.fields import Model

route = Router("Holdouts")


class HoldoutList(Model):
    holdouts: list[HoldoutUse]
    unreadable: list[Unreadable]


@route("GET /v1/holdouts", Permission.READ)
def list_holdouts(call: Call) -> HoldoutList:
    """Every holdout, with its experiments."""
    return HoldoutList(
        holdouts=holdouts.list_holdouts(call.database),
        unreadable=list_unreadable(call.database, Holdout),
    )


@route("POST /v1/holdouts", Permission.EDIT, status=201)
def create_holdout(call: Call, body: NewHoldout) -> HoldoutUse:
    """Create a holdout."""
    return holdouts.create_holdout(call.database, call.actor, body)


@route("GET /v1/holdouts/{key}", Permission.READ)
def get_holdout(call: Call, key: str) -> HoldoutUse:
    """One holdout."""
    return holdouts.get_holdout(call.database, key)


@route("PATCH /v1/holdouts/{key}", Permission.EDIT, may_wait=True)
def change_holdout(call: Call, key: str, body: HoldoutChange) -> HoldoutUse:
    """Change a holdout.

    Growing it keeps out everyone whom it kept out before.
    """
    return holdouts.change_holdout(call.database, call.actor, key, body)


@route("DELETE /v1/holdouts/{key}", Permission.EDIT, status=204)
def delete_holdout(call: Call, key: str) -> None:
    """Delete a holdout that no experiment uses."""
    delete_unused(call.database, call.actor, Holdout, key)
