"""A token with a person's role must not outlast the rights of the person who made it.

This holds for those who come in by single sign-on, whom nobody here may think to remove. Service
and browser tokens are left alone: production runs on them, and they can change nothing.
"""

from datetime import datetime, timedelta
from functools import partial

from assign.services.access.roles import PERMITTED_ROLES, Permission
from assign.services.access.tokens import Token, revoke, tokens_by_hash
from assign.services.config.transaction import Transaction, config_transaction
from assign.services.periodic import PeriodicTask
from assign.settings import Settings
from assign.store.access import identities
from assign.store.config import history
from assign.store.database import Connection, Database

ACTOR = "single sign-on"
CHECK_SECONDS = 3_600


def revoke_beyond(transaction: Transaction, email: str, role: str | None, why: str) -> None:
    """Revokes the person's tokens that may do more than `role`."""
    for token, maker in _with_makers(transaction.connection):
        if maker == email and not _permissions(token.role) <= _permissions(role):
            reason, transaction.reason = transaction.reason, f"Made by {email}, who {why}"
            revoke(transaction, token)
            transaction.reason = reason


def lapses(database: Database, settings: Settings) -> dict[str, tuple[str, datetime]]:
    """By token id: who must sign in again for it to go on working, and by when."""
    if not settings.oidc_issuer:
        return {}
    with database.read() as connection:
        confirmed = {each.email: each.confirmed_at for each in identities.every(connection)}
        return {
            token.id: (maker, confirmed[maker] + timedelta(days=settings.oidc_token_days))
            for token, maker in _with_makers(connection)
            if maker in confirmed
        }


def lapsing_task(database: Database, settings: Settings) -> PeriodicTask:
    """The provider is heard only at a sign-in, and someone who has left makes no more."""
    work = partial(_revoke_lapsed, database, settings)
    return PeriodicTask("token_lapses", CHECK_SECONDS, work, at_start=True)


def _revoke_lapsed(database: Database, settings: Settings) -> None:
    if not (deadlines := dict(lapses(database, settings).values())):
        return
    why = f"has not signed in for {settings.oidc_token_days} days"
    with config_transaction(database, ACTOR) as transaction:
        for email, deadline in deadlines.items():
            if deadline <= transaction.time:
                revoke_beyond(transaction, email, None, why)


def _with_makers(connection: Connection) -> list[tuple[Token, str]]:
    """The active staff tokens. One that a token made goes back to whoever made that."""
    makers: dict[str, str] = {}
    behind: dict[str, str] = {}
    for name, actor, made in history.creations(connection, "token"):
        maker = makers[made.get("id", "")] = behind.get(actor, actor)
        if made.get("role") == "admin":
            behind[f"token:{name}"] = maker
    return [
        (token, makers.get(token.id, ""))
        for token in tokens_by_hash(connection).values()
        if not token.revoked_at and Permission.READ in _permissions(token.role)
    ]


def _permissions(role: str | None) -> set[Permission]:
    return {permission for permission, roles in PERMITTED_ROLES.items() if role in roles}
