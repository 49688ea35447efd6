"""API tokens. Two may share a name, so that one can replace the other without a gap."""

import hashlib
import secrets
from typing import Annotated, Literal

from pydantic import Field

from assign.errors import Conflict, Invalid, NotFound
from assign.services.access.roles import ROLES, Role
from assign.services.access.web_origins import WebOrigin
from assign.services.config.transaction import Transaction, config_transaction
from assign.services.fields import Label, Model, Prose, Time
from assign.store.access import tokens
from assign.store.database import Connection, Database


class NewToken(Model):
    name: Label
    role: Role
    origins: Annotated[list[WebOrigin], Field(max_length=100)] = Field(default_factory=list)
    """For the role `browser`: the sites whose pages may use it. An app needs none."""
    reason: Prose = ""


class Token(Model):
    id: str
    name: str
    role: Role | Literal["unreadable"]
    """A role that this release does not know permits nothing."""
    origins: list[str] = Field(default_factory=list, exclude_if=lambda origins: not origins)
    created_at: Time
    revoked_at: Time | None = None

    @property
    def actor(self) -> str:
        return f"token:{self.name}"


class IssuedToken(Token):
    token: str
    """Shown this once: the store keeps only its hash."""


def token_hash(secret: str) -> str:
    # The secret has 256 random bits, so a slow password hash would add nothing.
    return hashlib.sha256(secret.encode()).hexdigest()


def tokens_by_hash(connection: Connection) -> dict[str, Token]:
    found = {}
    for row in tokens.every(connection):
        sha256, role = row.pop("sha256"), row.pop("role")
        row["origins"] = row["origins"].split()
        found[sha256] = Token(**row, role=role if role in ROLES else "unreadable")
    return found


def list_tokens(database: Database) -> list[Token]:
    with database.read() as connection:
        return list(tokens_by_hash(connection).values())


def create_token(database: Database, actor: str, new: NewToken) -> IssuedToken:
    with config_transaction(database, actor, new.reason) as transaction:
        return _issue(transaction, new)


def create_first_token(database: Database) -> IssuedToken | None:
    """An admin token, if this store has never had a token."""
    with config_transaction(database, "server", "first start") as transaction:
        if tokens.every(transaction.connection):
            return None
        return _issue(transaction, NewToken(name="first-admin", role="admin"))


def revoke_token(database: Database, actor: str, id_or_name: str, reason: str = "") -> Token:
    with config_transaction(database, actor, reason) as transaction:
        active = [t for t in tokens_by_hash(transaction.connection).values() if not t.revoked_at]
        matches = [token for token in active if id_or_name in (token.id, token.name)]
        if not matches:
            raise NotFound(f"no active token {id_or_name!r}", code="unknown_token")
        if len(matches) > 1:
            ids = ", ".join(token.id for token in matches)
            raise Conflict(f"several tokens are named {id_or_name!r}; give one id of {ids}")
        return revoke(transaction, matches[0])


def revoke(transaction: Transaction, before: Token) -> Token:
    after = before.model_copy(update={"revoked_at": transaction.time})
    tokens.revoke(transaction.connection, before.id, transaction.time)
    documents = before.model_dump(mode="json"), after.model_dump(mode="json")
    transaction.record("revoked", "token", before.name, *documents)
    return after


def _issue(transaction: Transaction, new: NewToken) -> IssuedToken:
    if new.origins and new.role != "browser":
        raise Invalid("are only for the role browser; keep others off pages", field="origins")
    token_id, origins = secrets.token_hex(6), list(dict.fromkeys(new.origins))
    secret = f"assign_{token_id}_{secrets.token_hex(32)}"
    token = Token(
        id=token_id, name=new.name, role=new.role, origins=origins, created_at=transaction.time
    )
    row = dict(token) | {"origins": " ".join(origins), "sha256": token_hash(secret)}
    tokens.add(transaction.connection, **row)
    transaction.record("created", "token", token.name, None, token.model_dump(mode="json"))
    return IssuedToken(**dict(token), token=secret)
