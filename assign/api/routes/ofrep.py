"""Decisions for OpenFeature's providers. None of them touches the database."""

import hashlib
import json
import time

from werkzeug.http import parse_etags

from assign.api.endpoints import JSON_HEADERS, Call, Reply, Router
from assign.api.ofrep import (
    Evaluation,
    EvaluationFailure,
    EvaluationRequest,
    Evaluations,
    evaluation_json,
    read_context,
)
from assign.api.replies import json_reply
from assign.errors import Invalid
from assign.services.roles import Permission

route = Router("OpenFeature")

_FAILURE = {
    "description": "Refused, in OFREP's form",
    "content": {"application/json": {"schema": EvaluationFailure.model_json_schema()}},
}


@route(
    "POST /ofrep/v1/evaluate/flags/{key}",
    Permission.DECIDE,
    inline=True,
    body=EvaluationRequest,
    answer=Evaluation,
    # A key with a slash matches no route, and gets the usual error.
    responses={"400": _FAILURE, "404": {"description": "FLAG_NOT_FOUND: no such experiment"}},
)
def evaluate_flag(call: Call) -> Reply:
    """One user in one experiment.

    This is an exposure.
    """
    key = call.path.rpartition("/")[2]
    experiment = call.worker.config.current.snapshot.experiment(key)
    if experiment is None:
        return _failure(404, "FLAG_NOT_FOUND", f"no experiment {key[:200]!r}", key=key)
    try:
        user_id, attributes = read_context(call.raw_body)
    except Invalid as error:
        return _failure(400, error.code, error.message, key=key)
    now = time.time()
    decision = experiment.decide(user_id, attributes, now)
    call.worker.counters.decided(decision)
    call.worker.exposures.record(decision, user_id, now)
    return 200, JSON_HEADERS, evaluation_json(experiment, decision)


@route(
    "POST /ofrep/v1/evaluate/flags",
    Permission.DECIDE,
    inline=True,
    body=EvaluationRequest,
    answer=Evaluations,
    responses={"304": {"description": "The `ETag` in `If-None-Match` holds"}, "400": _FAILURE},
)
def evaluate_flags(call: Call) -> Reply:
    """One user in every experiment that is not archived.

    This is never an exposure.
    """
    try:
        user_id, attributes = read_context(call.raw_body)
    except Invalid as error:
        return _failure(400, error.code, error.message)
    snapshot, now = call.worker.config.current.snapshot, time.time()
    decided = [
        (experiment, experiment.decide(user_id, attributes, now))
        for experiment in map(snapshot.experiment, snapshot.definitions)
        if experiment and experiment.definition["status"] != "archived"
    ]
    call.worker.counters.decided_many(decision for _, decision in decided)
    flags = b",".join(evaluation_json(*each) for each in decided)
    body = b'{"flags":[%b],"metadata":{"config_version":%d}}' % (flags, snapshot.config_version)
    # The answer itself is hashed, as a schedule changes it with no new config version.
    context = json.dumps([user_id, attributes], sort_keys=True).encode()
    etag = hashlib.sha256(context + body).hexdigest()[:32]
    headers = [("etag", f'"{etag}"')]
    if parse_etags(call.headers.get("if-none-match")).contains_weak(etag):
        return 304, headers, b""
    return 200, JSON_HEADERS + headers, body


def _failure(status: int, code: str, details: str, **about: str) -> Reply:
    return json_reply(about | {"errorCode": code, "errorDetails": details}, status)
