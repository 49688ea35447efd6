"""Decisions for OpenFeature's providers, by OFREP 0.3. None of them touches the database."""

import hashlib
import json
import time
from functools import lru_cache
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict
from werkzeug.http import parse_etags

from assign.api.endpoints import JSON_HEADERS, Call, Reply, Router
from assign.api.replies import json_reply
from assign.engine import Attributes, CompiledExperiment, Decision, Reason
from assign.engine.user_ids import user_id_text
from assign.errors import AssignError, Invalid
from assign.services.access.roles import Permission
from assign.services.fields import Model, UserId
from assign.services.json_input import check_json, parse_json

# The protocol has no reason DEFAULT, so every answer without a group is DISABLED.
_REASONS = {Reason.ASSIGNED: "SPLIT", Reason.OVERRIDE: "TARGETING_MATCH", Reason.WINNER: "STATIC"}

route = Router("OpenFeature")


class EvaluationContext(BaseModel):
    """Every other field is an attribute for targeting."""

    model_config = ConfigDict(extra="allow")

    targetingKey: UserId


class EvaluationRequest(BaseModel):
    context: EvaluationContext


class Evaluation(Model):
    key: str
    value: Any = None
    """The group's payload, or else its key. Left out where the caller's default applies."""
    variant: str
    """The group's key, or empty."""
    reason: Literal["SPLIT", "TARGETING_MATCH", "STATIC", "DISABLED"]
    metadata: dict[str, str | int]


class Evaluations(Model):
    flags: list[Evaluation]
    metadata: dict[str, int]


class EvaluationFailure(Model):
    key: str = ""
    errorCode: Literal["PARSE_ERROR", "TARGETING_KEY_MISSING", "INVALID_CONTEXT", "FLAG_NOT_FOUND"]
    errorDetails: str


def read_context(body: bytes) -> tuple[str, Attributes]:
    """The user id and attributes. An error's `code` is OFREP's."""
    code = "PARSE_ERROR"
    try:
        request = parse_json(body)
        if not isinstance(request, dict):
            raise Invalid("the body must be a JSON object")
        code, context = "INVALID_CONTEXT", request.get("context", {})
        if not isinstance(context, dict):
            raise Invalid("must be a JSON object", field="context")
        check_json(context, ("context",))
        if (user_id := context.pop("targetingKey", None)) in (None, ""):
            code = "TARGETING_KEY_MISSING"
            raise Invalid("is required: it is the user's id", field="context.targetingKey")
        return user_id_text(user_id, "context.targetingKey"), context
    except AssignError as error:
        raise Invalid(str(error), code=code) from error


def needs_float(experiment: CompiledExperiment, decision: Decision) -> bool:
    """Asked for a float, typed providers refuse 10 but take 9.5, which would void one group."""
    return type(decision.payload) is int and any(
        type(group["payload"]) is float for group in experiment.definition["groups"]
    )


def evaluation(decision: Decision, as_float: bool, metadata: dict[str, Any]) -> dict[str, Any]:
    """Its reason follows the one in `metadata`."""
    answer: dict[str, Any] = {
        "key": decision.experiment,
        # The Python provider needs a variant even where there is no group.
        "variant": decision.group or "",
        "reason": _REASONS.get(metadata["reason"], "DISABLED"),
        "metadata": {name: value for name, value in metadata.items() if value is not None},
    }
    if decision.group is not None:
        value = decision.group if decision.payload is None else decision.payload
        answer["value"] = float(value) if as_float and abs(int(value)) <= 2**53 else value
    return answer


def evaluation_json(experiment: CompiledExperiment, decision: Decision) -> bytes:
    return _evaluation_json(decision, needs_float(experiment, decision))


@lru_cache(maxsize=8_192)
def _evaluation_json(decision: Decision, as_float: bool) -> bytes:
    metadata = {
        "reason": decision.reason,
        "config_version": decision.config_version,
        "salt_fingerprint": decision.salt_fingerprint,
        "phase": decision.phase,
    }
    return json.dumps(evaluation(decision, as_float, metadata), separators=(",", ":")).encode()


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
        return flag_not_found(key)
    try:
        user_id, attributes = read_context(call.raw_body)
    except Invalid as error:
        return failure(400, error.code, error.message, key=key)
    now = time.time()
    decision = experiment.decide(user_id, attributes, now)
    call.worker.counters.decided(decision)
    call.worker.clients.asks.note(experiment.definition)
    call.worker.exposures.record(experiment.definition, decision, user_id, attributes, now)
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
        return failure(400, error.code, error.message)
    snapshot, now = call.worker.config.current.snapshot, time.time()
    decided = [
        (experiment, experiment.decide(user_id, attributes, now))
        for experiment in map(snapshot.experiment, snapshot.definitions)
        if experiment and experiment.definition["status"] != "archived"
    ]
    call.worker.counters.decided_many(decision for _, decision in decided)
    flags = b",".join(evaluation_json(*each) for each in decided)
    body = b'{"flags":[%b],"metadata":{"config_version":%d}}' % (flags, snapshot.config_version)
    return unless_unchanged(call, user_id, attributes, body)


def unless_unchanged(call: Call, user_id: str, attributes: Attributes, body: bytes) -> Reply:
    """The answer itself is hashed, as a schedule changes it with no new config version."""
    context = json.dumps([user_id, attributes], sort_keys=True).encode()
    etag = hashlib.sha256(context + body).hexdigest()[:32]
    headers = [("etag", f'"{etag}"')]
    if parse_etags(call.headers.get("if-none-match")).contains_weak(etag):
        return 304, headers, b""
    return 200, JSON_HEADERS + headers, body


def flag_not_found(key: str) -> Reply:
    return failure(404, "FLAG_NOT_FOUND", f"no experiment {key[:200]!r}", key=key)


def failure(status: int, code: str, details: str, **about: str) -> Reply:
    return json_reply(about | {"errorCode": code, "errorDetails": details}, status)
