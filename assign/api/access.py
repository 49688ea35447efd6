"""Checking a request's token against the worker's snapshot."""

from datetime import UTC, datetime

from assign.api.endpoints import Headers
from assign.errors import Forbidden, Unauthenticated
from assign.services.roles import PERMITTED_ROLES, Permission
from assign.services.tokens import Token, token_hash
from assign.services.worker import Worker

_NOBODY = Token(id="", name="", role="service", created_at=datetime.fromtimestamp(0, UTC))


def authorise(worker: Worker, headers: Headers, permission: Permission | None) -> Token:
    if permission is None:
        return _NOBODY
    scheme, _, secret = (headers.get("authorization") or "").partition(" ")
    if scheme.lower() != "bearer":
        secret = headers.get("x-api-key") or ""
    if not secret:
        raise Unauthenticated("send a token as `Authorization: Bearer TOKEN`")
    token = worker.config.current.tokens.get(token_hash(secret.strip()))
    if token is None:
        raise Unauthenticated("this token is unknown or revoked")
    if token.role not in PERMITTED_ROLES[permission]:
        raise Forbidden(f"a token with the role {token.role} may not {permission.value}")
    return token
