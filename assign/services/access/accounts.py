"""People's accounts. One is never deleted, as the history and verdicts name it."""

import re
import secrets
from datetime import UTC, datetime
from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, BeforeValidator

from assign.errors import Conflict, NotFound
from assign.services.access.staff_tokens import revoke_beyond
from assign.services.config.transaction import Transaction, config_transaction
from assign.services.fields import Line, Model, Time
from assign.settings import Settings
from assign.store.access import accounts, identities, sessions
from assign.store.database import Connection, Database

StaffRole = Literal["admin", "editor", "reviewer"]
# From the most powerful down.
STAFF_ROLES: tuple[StaffRole, ...] = get_args(StaffRole)
Status = Literal[
    "active",
    "disabled",
    "invited",
    "invitation void",
    "reset",
    "reset void",
    "single sign-on",
    "no group",
    "awaiting single sign-on",
]


def _email(text: str) -> str:
    email = text.strip().lower()
    if not re.fullmatch(r"\w[^\s@]*@[^\s@]+", email) or not email.isprintable():
        raise ValueError("must be an email address, such as name@example.com")
    return email


Email = Annotated[Line, AfterValidator(_email)]


def _known_role(role: object) -> object:
    return role if role in STAFF_ROLES else "unreadable"


class Account(Model):
    id: str
    email: str
    name: str
    role: Annotated[StaffRole | Literal["unreadable"], BeforeValidator(_known_role)]
    """One that this release does not know permits nothing."""
    created_at: Time
    joined_at: Time | None = None
    disabled_at: Time | None = None

    @property
    def actor(self) -> str:
        return self.email

    @property
    def label(self) -> str:
        return self.name or self.email


class RoleChange(Model):
    role: StaffRole


def list_accounts(database: Database) -> list[Account]:
    with database.read() as connection:
        return find_accounts(connection)


def account_statuses(database: Database, settings: Settings) -> dict[str, Status]:
    """By id. Void means that the link has expired, or went with the rights of whoever made it."""
    with database.read() as connection:
        people = accounts.with_passwords(connection)
        linked = accounts.with_open_links(connection, datetime.now(UTC))
        has_group = {each.account_id: each.has_group for each in identities.every(connection)}

    def status(id: str) -> Status:
        if people[id]["disabled_at"]:
            return "disabled"
        if settings.oidc_issuer and id in has_group:
            return "single sign-on" if has_group[id] else "no group"
        if not settings.has_passwords:
            return "awaiting single sign-on"
        if people[id]["password_hash"]:
            return "active"
        if people[id]["joined_at"]:
            return "reset" if id in linked else "reset void"
        return "invited" if id in linked else "invitation void"

    return {id: status(id) for id in people}


def find_accounts(connection: Connection, **fields: str | None) -> list[Account]:
    return [Account(**row) for row in accounts.every(connection, **fields)]


def get_account(connection: Connection, id_or_email: str) -> Account:
    for account in find_accounts(connection):
        if id_or_email.strip().lower() in (account.id, account.email):
            return account
    raise NotFound(f"no account {id_or_email!r}", code="unknown_account")


def has_admin(connection: Connection) -> bool:
    """An admin who was only invited does not count: their link may never be opened."""
    return any(a.joined_at for a in find_accounts(connection, role="admin", disabled_at=None))


def add_account(transaction: Transaction, action: str, email: str, role: StaffRole) -> Account:
    account = Account(
        id=secrets.token_hex(6), email=email, name="", role=role, created_at=transaction.time
    )
    accounts.add(transaction.connection, **dict(account))
    transaction.record(action, "account", account.email, None, account.model_dump(mode="json"))
    return account


def change_role(database: Database, actor: str, account_id: str, change: RoleChange) -> Account:
    with config_transaction(database, actor) as transaction:
        before = get_account(transaction.connection, account_id)
        if before.role == change.role:
            return before
        accounts.remove_links(transaction.connection, issued_by=before.actor)
        return update_account(transaction, "changed", before, role=change.role)


def disable_account(database: Database, actor: str, account_id: str) -> Account:
    with config_transaction(database, actor) as transaction:
        before = get_account(transaction.connection, account_id)
        shut_out(transaction.connection, before)
        # They have seen the links they made for others, and could come back in through one.
        accounts.remove_links(transaction.connection, issued_by=before.actor)
        if identities.find(transaction.connection, account_id=before.id):
            revoke_beyond(transaction, before.email, None, "was disabled")
        return update_account(transaction, "disabled", before, disabled_at=transaction.time)


def enable_account(database: Database, actor: str, account_id: str) -> Account:
    with config_transaction(database, actor) as transaction:
        before = get_account(transaction.connection, account_id)
        return update_account(transaction, "enabled", before, disabled_at=None)


def shut_out(connection: Connection, account: Account) -> None:
    """Ends their sessions and voids the links to their account."""
    sessions.remove(connection, account_id=account.id)
    accounts.remove_links(connection, account_id=account.id)


def update_account(
    transaction: Transaction, action: str, before: Account, **fields: object
) -> Account:
    had_admin = has_admin(transaction.connection)
    after = overwrite_account(transaction, action, before, **fields)
    if had_admin and not has_admin(transaction.connection):
        raise Conflict(
            f"{before.email} is the last admin; make someone else an admin first", code="last_admin"
        )
    return after


def overwrite_account(
    transaction: Transaction, action: str, before: Account, **fields: object
) -> Account:
    """Even where that leaves no admin."""
    if fields:
        accounts.update(transaction.connection, before.id, **fields)
    after = get_account(transaction.connection, before.id)
    documents = before.model_dump(mode="json"), after.model_dump(mode="json")
    transaction.record(action, "account", before.email, *documents)
    return after
