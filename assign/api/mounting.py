"""Mounts the endpoints on a Flask app."""

from collections.abc import Callable

from flask import Blueprint, Flask, Response, abort, request
from pydantic import BaseModel
from werkzeug.exceptions import HTTPException

from assign.api.access import authorise
from assign.api.blindness import check_guardable, guard
from assign.api.endpoints import Call, Endpoint, Reply
from assign.api.idempotency import answer_once
from assign.api.replies import Waiting, error_reply, problem_reply
from assign.server.worker import Worker
from assign.services.config.proposals import get_proposal
from assign.services.config.transaction import Proposed
from assign.services.fields import validate
from assign.services.json_input import read_json


def mount_api(app: Flask, worker: Worker, endpoints: list[Endpoint]) -> None:
    blueprint = Blueprint("api", __name__)
    for endpoint in endpoints:
        check_guardable(endpoint)
        # The gateway serves inline endpoints. Their rules make other methods a 405 and not a 404.
        blueprint.add_url_rule(
            endpoint.path.replace("{", "<").replace("}", ">"),
            f"{endpoint.method} {endpoint.path}",
            _no_page if endpoint.inline else _view(worker, endpoint),
            methods=[endpoint.method],
        )
    app.register_blueprint(blueprint)
    app.register_error_handler(Exception, json_error)


def json_error(error: Exception) -> Response:
    if not isinstance(error, HTTPException):
        return _response(error_reply(error))
    code = error.name.lower().replace(" ", "_")
    message = f"{request.method} {request.path}: {error.name.lower()}"
    response = _response(problem_reply(error.code or 500, code, message))
    response.headers.extend(header for header in error.get_headers() if header[0] == "Allow")
    return response


def _no_page(**arguments: object) -> Response:
    """Flask reads some paths more loosely than the gateway, which has passed this one by."""
    abort(404)


def _view(worker: Worker, endpoint: Endpoint) -> Callable[..., Response]:
    body_model, query_model = endpoint.parameters

    def view(**arguments: object) -> Response:
        token = authorise(worker, request.headers, endpoint.permission)
        call = Call(worker, token, request.headers, request.path, request.get_data())
        with guard(call, endpoint, arguments):
            return answer_once(call, endpoint, lambda: respond(call, arguments))

    def respond(call: Call, arguments: dict[str, object]) -> Response:
        if body_model:
            body = call.raw_body or (b"" if endpoint.needs_body else b"{}")
            arguments["body"] = validate(body_model, read_json(body))
        if query_model:
            arguments["query"] = validate(query_model, request.args.to_dict())
        status = endpoint.status
        try:
            answer: BaseModel | Response | None = endpoint.handler(call, **arguments)
        except Proposed as held:
            proposal = get_proposal(call.database, held.proposal_id)
            status, answer = 202, Waiting(proposal=proposal, paused=held.paused)
        if answer is None:
            return Response(status=204)
        if isinstance(answer, BaseModel):
            text = answer.model_dump_json(by_alias=True)
            return Response(text, status, mimetype="application/json")
        return answer

    return view


def _response(reply: Reply) -> Response:
    status, headers, body = reply
    return Response(body, status, headers)
