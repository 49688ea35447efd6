"""How an endpoint is declared. Dispatch, access checks and the OpenAPI document all read this.

Most endpoints are Flask views on a thread pool. An `inline` one runs on the server's event loop,
several times faster and never queued behind a slow database, so it must not wait on anything.
"""

import importlib
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar, get_type_hints

from pydantic import BaseModel

from assign.api import routes
from assign.services.access.roles import Permission
from assign.services.access.tokens import Token
from assign.store.database import Database

if TYPE_CHECKING:  # Commands call handlers too, and most need no worker.
    from assign.server.worker import Worker

MAX_BODY_BYTES = 1 << 20
MAX_BATCH_BODY_BYTES = 16 << 20
JSON_HEADERS = [("content-type", "application/json")]

HandlerT = TypeVar("HandlerT", bound=Callable[..., Any])
# Status, headers and body.
Reply = tuple[int, list[tuple[str, str]], bytes]


class Headers(Protocol):
    def get(self, key: str, /) -> str | None: ...


@dataclass(slots=True)
class Call:
    """The first argument of every handler."""

    worker: "Worker"
    token: Token
    headers: Headers
    """Look a name up in lower case."""
    path: str
    raw_body: bytes

    @property
    def database(self) -> Database:
        return self.worker.database

    @property
    def actor(self) -> str:
        return self.token.actor

    @property
    def role(self) -> str:
        return self.token.role


class Parameters(NamedTuple):
    body: type[BaseModel] | None
    query: type[BaseModel] | None


@dataclass(frozen=True)
class Endpoint:
    """The handler's docstring is its summary.

    A handler that is not inline also gets its path's `{placeholders}`, and validated `body` and
    `query` arguments if it annotates them with models. It returns a model, `None` for 204, or a
    Flask response. An inline one returns a `Reply`, and may have a placeholder only at the end.
    """

    method: str
    path: str
    permission: Permission | None
    handler: Callable[..., Any]
    tag: str
    status: int = 200
    inline: bool = False
    max_body_bytes: int = MAX_BODY_BYTES
    resumable: bool = False
    """A retry runs it again if the first copy was cut short: see `Once.run`."""
    needs_body: bool = True
    """If false, a request with no body is read as `{}`."""
    may_wait: bool = False
    """For the document: where approval is required, it can answer 202 with a proposal."""
    body: type[BaseModel] | None = None
    """For the document, where the handler reads `call.raw_body` itself."""
    answer: type[BaseModel] | None = None
    """For the document, where the handler returns no model."""
    responses: Mapping[str, Any] = field(default_factory=dict)
    """OpenAPI response objects by status, to add or replace."""

    @property
    def parameters(self) -> Parameters:
        hints = get_type_hints(self.handler)
        return Parameters(hints.get("body"), hints.get("query"))


class Router:
    def __init__(self, tag: str) -> None:
        self.tag = tag
        self.endpoints: list[Endpoint] = []

    def __call__(
        self, route: str, permission: Permission | None, **options: Any
    ) -> Callable[[HandlerT], HandlerT]:
        """`route` is like `GET /v1/layers/{key}`. With no permission, no token is needed."""
        method, path = route.split()

        def register(handler: HandlerT) -> HandlerT:
            self.endpoints.append(Endpoint(method, path, permission, handler, self.tag, **options))
            return handler

        return register


def every_endpoint() -> list[Endpoint]:
    names = (f"{routes.__name__}.{found.name}" for found in pkgutil.iter_modules(routes.__path__))
    return [
        endpoint for name in names for endpoint in importlib.import_module(name).route.endpoints
    ]
