"""What an SDK asks and tells, besides config, exposures and events."""

from typing import Annotated

from pydantic import Field

from assign.api.endpoints import Call, Router
from assign.services.access.roles import Permission
from assign.services.fields import Line, Model
from assign.services.health.clients import ClientReport, KnownVersion, known_version

route = Router("Decisions")


class VersionQuery(Model):
    config_version: Annotated[int, Field(ge=0, le=2**53)]


class AskReport(Model):
    experiments: Annotated[list[Line], Field(max_length=10_000)]


@route("POST /v1/asks", Permission.DECIDE, status=204)
def report_asks(call: Call, body: AskReport) -> None:
    """Tell the list of what is stale which stopped experiments a process was just asked for."""
    definitions = call.worker.config.current.snapshot.definitions
    for key in definitions.keys() & body.experiments:
        call.worker.clients.asks.note(definitions[key])


@route("POST /v1/clients", Permission.DECIDE, status=204)
def report_client(call: Call, body: ClientReport) -> None:
    """Tell the health pages which config a process holds, and what it had to drop."""
    call.worker.clients.note(body, call.token.id)


@route("GET /v1/config/known", Permission.DECIDE)
def is_version_known(call: Call, query: VersionQuery) -> KnownVersion:
    """Did this store ever have this config version?

    The database answers, so a client can tell a replica that lags from a store that was restored.
    """
    return known_version(call.database, query.config_version)
