"""JSON answers, and the one shape of errors."""

import json

import structlog
from pydantic import BaseModel, Field

from assign.api.endpoints import JSON_HEADERS, Reply
from assign.errors import AssignError
from assign.services.config.proposals import Proposal

RETRY_AFTER_SECONDS = 2
_EXTRA_HEADERS = {
    401: [("www-authenticate", "Bearer")],
    429: [("retry-after", str(RETRY_AFTER_SECONDS))],
    503: [("retry-after", str(RETRY_AFTER_SECONDS))],
}

log = structlog.get_logger()


class Problem(BaseModel):
    code: str
    message: str
    field: str | None = None


class ErrorAnswer(BaseModel):
    error: Problem


class Waiting(BaseModel):
    proposal: Proposal
    paused: list[str] = Field(description="Experiments that the request paused. That did not wait.")


def json_reply(document: object, status: int = 200) -> Reply:
    return status, JSON_HEADERS, json.dumps(document, separators=(",", ":")).encode()


def problem_reply(status: int, code: str, message: str, field: str | None = None) -> Reply:
    problem = {"code": code, "message": message} | ({"field": field} if field else {})
    headers = JSON_HEADERS + _EXTRA_HEADERS.get(status, [])
    return status, headers, json.dumps({"error": problem}).encode()


def error_reply(error: Exception) -> Reply:
    if isinstance(error, AssignError):
        return problem_reply(error.status, error.code, str(error), error.field)
    log.error("request_failed", exc_info=error)
    return problem_reply(500, "internal", "the server failed; its log has the cause")
