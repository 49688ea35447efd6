"""The calls that product services make. None of them touches the database."""

import time
from functools import lru_cache
from typing import Annotated, Any

import msgspec
from pydantic import Field, TypeAdapter

from assign.api.endpoints import JSON_HEADERS, MAX_BATCH_BODY_BYTES, Call, Reply, Router
from assign.engine import CompiledExperiment, Decision
from assign.engine.user_ids import MAX_ID_LENGTH, user_id_text
from assign.errors import NotFound
from assign.services.access.roles import Permission
from assign.services.fields import Flag, Model, UserId, validate
from assign.services.json_input import read_json

MAX_BATCH_USERS = 10_000

route = Router("Decisions")


class User(Model):
    user_id: UserId
    attributes: dict[str, Any] | None = None


class AssignRequest(User):
    experiment: str
    expose: Flag = True


class _FlatAssignRequest(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    """Nearly every request is this simple, and one pass of msgspec's parser checks all of it."""

    experiment: str
    user_id: Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_ID_LENGTH)] | int
    attributes: dict[str, str | bool | int | float | None] | None = None
    expose: bool = True


class BatchRequest(Model):
    experiment: str
    users: Annotated[list[User], Field(max_length=MAX_BATCH_USERS)]
    expose: Flag = False


class Assignment(Model):
    experiment: str
    group: str | None
    """Null outside the experiment."""
    payload: Any
    reason: str
    config_version: int
    salt_fingerprint: str = ""
    """Left out for a browser token."""
    phase: int


class Assignments(Model):
    assignments: list[Assignment]


_read_flat = msgspec.json.Decoder(_FlatAssignRequest).decode
# Decisions are shared objects, so each is written as JSON once.
_decision_json = lru_cache(maxsize=4_096)(TypeAdapter(Decision).dump_json)


@route("POST /v1/assign", Permission.DECIDE, inline=True, body=AssignRequest, answer=Assignment)
def assign(call: Call) -> Reply:
    """Which group is this user in?"""
    worker, request, now = call.worker, read_request(call.raw_body), time.time()
    user_id = request.user_id
    if not isinstance(user_id, str):
        user_id = user_id_text(user_id)
    experiment = _experiment(call, request.experiment)
    attributes = request.attributes or {}
    decision = experiment.decide(user_id, attributes, now)
    worker.counters.decided(decision)
    if request.expose:
        worker.exposures.record(experiment.definition, decision, user_id, attributes, now)
    return 200, JSON_HEADERS, _decision_json(decision)


@route(
    "POST /v1/assign/batch",
    Permission.DECIDE,
    inline=True,
    max_body_bytes=MAX_BATCH_BODY_BYTES,
    body=BatchRequest,
    answer=Assignments,
)
def assign_batch(call: Call) -> Reply:
    """Many users in one experiment, in the order given."""
    request = validate(BatchRequest, read_json(call.raw_body))
    experiment, now = _experiment(call, request.experiment), time.time()
    users = [(user.user_id, user.attributes or {}) for user in request.users]
    decisions = [experiment.decide(user_id, attributes, now) for user_id, attributes in users]
    if request.expose:
        call.worker.exposures.record_many(experiment.definition, decisions, users, now)
    return _assignments(call, decisions)


@route("POST /v1/assign/all", Permission.DECIDE, inline=True, body=User, answer=Assignments)
def assign_all(call: Call) -> Reply:
    """One user in every experiment that is not archived.

    This is never an exposure.
    """
    user = validate(User, read_json(call.raw_body))
    snapshot, now = call.worker.config.current.snapshot, time.time()
    keys = (key for key, found in snapshot.definitions.items() if found["status"] != "archived")
    return _assignments(
        call, [snapshot.decide(k, user.user_id, user.attributes or {}, now) for k in keys]
    )


def read_request(body: bytes) -> _FlatAssignRequest | AssignRequest:
    if b"\\u0000" not in body:
        try:
            return _read_flat(body)
        except ValueError:
            pass
    return validate(AssignRequest, read_json(body))


def _experiment(call: Call, key: str) -> CompiledExperiment:
    experiment = call.worker.config.current.snapshot.experiment(key)
    if experiment is None:
        raise unknown_experiment(key)
    call.worker.clients.asks.note(experiment.definition)
    return experiment


def unknown_experiment(key: str) -> NotFound:
    return NotFound(f"no experiment {key[:200]!r}", field="experiment", code="unknown_experiment")


def _assignments(call: Call, decisions: list[Decision]) -> Reply:
    call.worker.counters.decided_many(decisions)
    return 200, JSON_HEADERS, b'{"assignments":[%b]}' % b",".join(map(_decision_json, decisions))
