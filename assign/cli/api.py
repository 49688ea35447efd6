"""How a command reaches its store: by the API's own handlers, run here or through a server.

So a command is written once, and its output is the same either way.
"""

import inspect
import json
import secrets
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import IO, TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar, cast, get_type_hints
from urllib.parse import quote, urlencode

import click
from pydantic import BaseModel

from assign.api.endpoints import Call
from assign.api.replies import ErrorAnswer, Waiting
from assign.cli.context import actor, open_database, print_json, printable
from assign.errors import AssignError, Invalid, Unavailable
from assign.sdk.transport import Address, Answer, Transport
from assign.settings import load_settings
from assign.store.database import Database

if TYPE_CHECKING:
    from assign.server.worker import Worker

TIMEOUT_SECONDS = 300

P = ParamSpec("P")
R = TypeVar("R")
ModelT = TypeVar("ModelT", bound=BaseModel)


class BecameProposal(click.ClickException):
    """It ends the command, which has not failed."""

    exit_code = 0

    def __init__(self, answer: Waiting, url: str) -> None:
        super().__init__("it waits for approval")
        self.answer, self._url = answer, url

    def show(self, file: IO[Any] | None = None) -> None:
        print_json(self.answer)
        self.explain()

    def explain(self) -> None:
        id = self.answer.proposal.id
        for key in self.answer.paused:
            click.echo(f"{key} is paused, as a pause never waits.", err=True)
        click.echo(
            f"Not applied yet: this change waits for approval, as proposal {id}.\n"
            f"Another editor can approve it at {self._url}/admin/proposals/{id}\n"
            f"or with: assign proposal approve {id}",
            err=True,
        )


class Api(ABC):
    description: str
    """Where the store is."""

    @abstractmethod
    def call(
        self, handler: Callable[Concatenate[Call, P], R], /, *args: P.args, **kwargs: P.kwargs
    ) -> R:
        """`handler` is from `assign.api.routes`, and answers with a model or with nothing."""


class DirectCall(Call):
    """A command's own, with no token. Most handlers need no worker, and one is slow to build."""

    def __init__(self, database: Database) -> None:
        self._database = database

    @property
    def database(self) -> Database:
        return self._database

    @property
    def actor(self) -> str:
        return actor()

    @property
    def role(self) -> str:
        return "admin"

    @cached_property
    def worker(self) -> "Worker":  # type: ignore[override]
        from assign.server.worker import Worker  # It loads much of the server.

        worker = Worker(load_settings())
        click.get_current_context().call_on_close(worker.database.close)
        return worker


class DirectApi(Api):
    def __init__(self, database: Database) -> None:
        self.description = database.description
        self.own_call = DirectCall(database)

    def call(
        self, handler: Callable[Concatenate[Call, P], R], /, *args: P.args, **kwargs: P.kwargs
    ) -> R:
        return handler(self.own_call, *args, **kwargs)


class ServerApi(Api):
    def __init__(self, url: str, token: str) -> None:
        if not token:
            raise Invalid("must be set along with ASSIGN_URL", field="ASSIGN_TOKEN")
        try:
            self._transport = Transport(Address.parse(url, token), TIMEOUT_SECONDS)
        except Invalid as error:
            raise Invalid(error.message, field=f"ASSIGN_{error.field}".upper()) from None
        self.description = url.strip().rstrip("/")
        click.get_current_context().call_on_close(self._transport.close)

    def call(
        self, handler: Callable[Concatenate[Call, P], R], /, *args: P.args, **kwargs: P.kwargs
    ) -> R:
        endpoints = sys.modules[handler.__module__].route.endpoints
        endpoint = next(each for each in endpoints if each.handler is handler)
        given = inspect.signature(handler).bind(None, *args, **kwargs).arguments
        names = {name: quote(v, safe="") for name, v in given.items() if isinstance(v, str)}
        path, body, headers = endpoint.path.format_map(names), None, {}
        if "query" in given:
            path += "?" + urlencode(given["query"].model_dump(mode="json", exclude_none=True))
        if "body" in given:
            # A field that was left out must keep its value.
            body = json.dumps(given["body"].model_dump(mode="json", exclude_unset=True)).encode()
        if endpoint.method != "GET":  # The transport repeats a request on a dead connection.
            headers["Idempotency-Key"] = secrets.token_hex(16)
        answer = self.request(endpoint.method, path, body, headers)
        if answer.status == 202:
            raise BecameProposal(self.read(Waiting, answer), self.description)
        model = get_type_hints(handler)["return"]
        return cast(R, None if answer.status == 204 else self.read(model, answer))

    def request(
        self, method: str, path: str, body: bytes | None = None, headers: Mapping[str, str] = {}
    ) -> Answer:
        """A refusal is raised as the error that the server had."""
        try:
            answer = self._transport.request(path, body, headers, method)
        except Unavailable as error:
            was_sent = not isinstance(error.__cause__, ConnectionRefusedError)
            doubt = "; it may or may not have been saved" if was_sent and method != "GET" else ""
            raise Unavailable(f"{error}{doubt}", field="ASSIGN_URL") from error
        if answer.status < 300:
            return answer
        kinds = {kind.status: kind for kind in AssignError.__subclasses__()}
        kind = kinds.get(503 if answer.status in (502, 504) else answer.status, AssignError)
        try:
            problem = ErrorAnswer.model_validate_json(answer.body).error
        except ValueError:
            raise kind(f"{self.description} answered {answer.problem}") from None
        field = "ASSIGN_TOKEN" if answer.status == 401 else None
        raise kind(printable(problem.message), field=field, code=problem.code)

    def read(self, model: type[ModelT], answer: Answer) -> ModelT:
        try:
            return model.model_validate_json(answer.body, extra="ignore")
        except ValueError:
            message = f"{self.description} did not answer as this release of assign does"
            raise Invalid(message, field="ASSIGN_URL") from None


def open_api(*, may_create: bool = False) -> DirectApi | ServerApi:
    """A token alone chooses nothing, as people export one for curl and for the SDKs."""
    settings = load_settings()
    if settings.url:
        return ServerApi(settings.url, settings.token.get_secret_value() if settings.token else "")
    return DirectApi(open_database(may_create=may_create))
