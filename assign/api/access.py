"""Checking a request's token against the worker's snapshot."""

from datetime import UTC, datetime
from functools import lru_cache

from assign.api.endpoints import Headers
from assign.errors import Forbidden, Unauthenticated
from assign.server.worker import Worker
from assign.services.access.roles import PERMITTED_ROLES, Permission
from assign.services.access.tokens import Token, token_hash

_NOBODY = Token(id="", name="", role="service", created_at=datetime.fromtimestamp(0, UTC))


def authorise(worker: Worker, headers: Headers, permission: Permission | None) -> Token:
    if permission is None:
        return _NOBODY
    digest = _bearer_hash(headers.get("authorization")) or token_hash(_api_key(headers))
    token = worker.config.current.tokens.get(digest)
    if token is None:
        raise Unauthenticated("this token is unknown or revoked")
    if token.role not in PERMITTED_ROLES[permission]:
        raise Forbidden(f"a token with the role {token.role} may not {permission.value}")
    return token


@lru_cache(maxsize=256)
def _bearer_hash(header: str | None) -> str | None:
    """Only the hashing is cached, so a revoked token stops working at once."""
    return token_hash(secret) if (secret := _bearer(header)) else None


def presented_secret(headers: Headers) -> str:
    return _bearer(headers.get("authorization")) or _api_key(headers)


def _bearer(header: str | None) -> str:
    scheme, _, secret = (header or "").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else ""


def _api_key(headers: Headers) -> str:
    if not (secret := headers.get("x-api-key")):
        raise Unauthenticated("send a token as `Authorization: Bearer TOKEN`")
    return secret.strip()
