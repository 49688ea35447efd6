"""The JSON of OpenFeature's remote evaluation protocol, OFREP 0.3."""

import json
from functools import lru_cache
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from assign.engine import Attributes, CompiledExperiment, Decision, Reason
from assign.engine.user_ids import user_id_text
from assign.errors import AssignError, Invalid
from assign.services.fields import Model, UserId
from assign.services.json_input import check_json, parse_json

# The protocol has no reason DEFAULT, so every answer without a group is DISABLED.
_REASONS = {Reason.ASSIGNED: "SPLIT", Reason.OVERRIDE: "TARGETING_MATCH", Reason.WINNER: "STATIC"}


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


def evaluation_json(experiment: CompiledExperiment, decision: Decision) -> bytes:
    # Asked for a float, typed providers refuse 10 but take 9.5, which would void one group only.
    as_float = type(decision.payload) is int and any(
        type(group["payload"]) is float for group in experiment.definition["groups"]
    )
    return _evaluation_json(decision, as_float)


@lru_cache(maxsize=8_192)
def _evaluation_json(decision: Decision, as_float: bool) -> bytes:
    metadata = {
        "reason": decision.reason,
        "config_version": decision.config_version,
        "salt_fingerprint": decision.salt_fingerprint,
        "phase": decision.phase,
    }
    evaluation: dict[str, Any] = {
        "key": decision.experiment,
        # The Python provider needs a variant even where there is no group.
        "variant": decision.group or "",
        "reason": _REASONS.get(decision.reason, "DISABLED"),
        "metadata": {name: value for name, value in metadata.items() if value is not None},
    }
    if decision.group is not None:
        value = decision.group if decision.payload is None else decision.payload
        evaluation["value"] = float(value) if as_float and abs(int(value)) <= 2**53 else value
    return json.dumps(evaluation, separators=(",", ":")).encode()
