from assign.api.endpoints import Call, Router
from assign.services.access.roles import Permission
from assign.services.data import erasures
from assign.services.data.erasures import Erased, Erasure, NewErasure
from assign.services.fields import Model

route = Router("Erasures")


class ErasureList(Model):
    erasures: list[Erasure]


@route("POST /v1/erasures", Permission.ADMINISTER, status=201, resumable=True)
def erase_user(call: Call, body: NewErasure) -> Erased:
    """Erase one user's data for good, and store none of theirs from now on.

    It answers when all is done. After an error, send it again.
    """
    return erasures.erase_user(call.worker, call.actor, body)


@route("GET /v1/erasures", Permission.ADMINISTER)
def list_erasures(call: Call) -> ErasureList:
    """The latest 100 erasures, incomplete ones first. None holds its user's id."""
    return ErasureList(erasures=erasures.list_erasures(call.database))
