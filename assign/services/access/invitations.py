"""One-time links: for the first admin, for an invited person, to reset a password, and to get
back in while the sign-in provider is down.

Only the hash of a link's code is stored.
"""

import secrets
from datetime import UTC, datetime, timedelta
from typing import Annotated, NamedTuple

import structlog
from pydantic import Field

from assign.errors import Conflict, NotFound
from assign.services.access.accounts import (
    Account,
    Email,
    StaffRole,
    add_account,
    find_accounts,
    get_account,
    has_admin,
    shut_out,
    update_account,
)
from assign.services.access.sessions import (
    Password,
    SignedIn,
    hash_password,
    open_session,
    open_short_session,
)
from assign.services.access.tokens import token_hash
from assign.services.config.transaction import config_transaction
from assign.services.fields import Line, Model
from assign.store.access import accounts, sessions
from assign.store.config import records
from assign.store.database import Connection, Database

INVITATION_LIFE = timedelta(days=7)
SETUP_AND_RESET_LIFE = timedelta(days=1)
RESCUE_LIFE = timedelta(minutes=15)
RESCUE_SESSION_LIFE = timedelta(hours=4)

log = structlog.get_logger()


class Invitation(Model):
    email: Email
    role: StaffRole


class Rescue(Model):
    email: Email
    role: StaffRole | None = None


class Joining(Model):
    email: Email
    """Used for the first admin only; any other link belongs to its account."""
    name: Annotated[Line, Field(min_length=1)]
    password: Password


class Link(NamedTuple):
    code: str
    expires_at: datetime
    sets_password: bool

    def url(self, server_url: str) -> str:
        page = "join" if self.sets_password else "rescue"
        # In the fragment, which browsers do not send, so no proxy can log it.
        return f"{server_url.rstrip('/')}/admin/{page}#code={self.code}"


def setup_link(database: Database) -> Link | None:
    """A link that creates an admin, if there is none."""
    with database.write() as connection:
        records.state(connection, lock=True)
        if has_admin(connection):
            return None
        return _issue(connection, "server", None, SETUP_AND_RESET_LIFE)


def invite(database: Database, actor: str, invitation: Invitation) -> Link:
    with config_transaction(database, actor) as transaction:
        if find_accounts(transaction.connection, email=invitation.email):
            raise Conflict("this address already has an account", field="email", code="exists")
        account = add_account(transaction, "invited", invitation.email, invitation.role)
        return _issue(transaction.connection, actor, account.id, INVITATION_LIFE)


def reset_password(database: Database, actor: str, id_or_email: str) -> Link:
    """The old password, sessions and links stop working at once, and any lock-out ends."""
    with config_transaction(database, actor) as transaction:
        account = get_account(transaction.connection, id_or_email)
        if account.disabled_at:
            raise Conflict(f"{account.email} is disabled; enable the account first")
        if account.actor == actor:
            raise Conflict("change your own password on your account page")
        _start_afresh(transaction.connection, account)
        accounts.remove_links(transaction.connection, issued_by=account.actor)
        action = "reset" if account.joined_at else "invited"
        update_account(transaction, action, account, password_hash=None)
        life = SETUP_AND_RESET_LIFE if account.joined_at else INVITATION_LIFE
        return _issue(transaction.connection, actor, account.id, life)


def link_account(database: Database, code: str) -> Account | None:
    """Whose link this is, or None for the first admin's. Looking does not use it up."""
    with database.read() as connection:
        return _owner(connection, code)


def join(database: Database, code: str, joining: Joining) -> SignedIn:
    email = (link_account(database, code) or joining).email
    password_hash = hash_password(joining.password)
    with config_transaction(database, email) as transaction:
        connection = transaction.connection
        account, role = _owner(connection, code), {}
        if account is None:
            invited = find_accounts(connection, email=email)
            account = invited[0] if invited else add_account(transaction, "created", email, "admin")
            role = {"role": "admin", "disabled_at": None}
            accounts.remove_links(connection, account_id=None)
        _start_afresh(connection, account)
        account = update_account(
            transaction,
            "recovered" if account.joined_at else "joined",
            account,
            name=joining.name,
            password_hash=password_hash,
            joined_at=account.joined_at or transaction.time,
            **role,
        )
        return open_session(connection, account, password_hash)


def rescue_link(database: Database, actor: str, rescue: Rescue) -> Link:
    """It signs in with no provider and no password. With a role, the account may be new."""
    with config_transaction(database, actor) as transaction:
        connection = transaction.connection
        if rescue.role and not find_accounts(connection, email=rescue.email):
            add_account(transaction, "created", rescue.email, rescue.role)
        account = get_account(connection, rescue.email)
        if account.disabled_at:
            raise Conflict(f"{account.email} is disabled; name another address, with --role")
        account = update_account(transaction, "rescued", account, role=rescue.role or account.role)
        return _issue(connection, actor, account.id, RESCUE_LIFE, sets_password=False)


def use_rescue_link(database: Database, code: str) -> SignedIn:
    with database.write() as connection:
        records.state(connection, lock=True)
        account = _owner(connection, code, sets_password=False)
        assert account
        accounts.remove_links(connection, sha256=token_hash(code))
        log.warning("signed_in_by_rescue_link", email=account.email)
        return open_short_session(connection, account, RESCUE_SESSION_LIFE)


def _start_afresh(connection: Connection, account: Account) -> None:
    """Wrong guesses at a password that is gone no longer count."""
    shut_out(connection, account)
    sessions.remove_attempts(connection, token_hash(account.email))


def _issue(
    connection: Connection,
    actor: str,
    account_id: str | None,
    life: timedelta,
    *,
    sets_password: bool = True,
) -> Link:
    now = datetime.now(UTC)
    link = Link(secrets.token_hex(32), now + life, sets_password)
    accounts.add_link(
        connection,
        now,
        sha256=token_hash(link.code),
        account_id=account_id,
        issued_by=actor,
        expires_at=link.expires_at,
        sets_password=sets_password,
    )
    return link


def _owner(connection: Connection, code: str, *, sets_password: bool = True) -> Account | None:
    link = accounts.link(connection, token_hash(code), datetime.now(UTC))
    if (
        link is None
        or link["sets_password"] != sets_password
        or (link["account_id"] is None and has_admin(connection))
    ):
        raise NotFound(
            "this link has been used or has expired; ask an admin for a new one", code="dead_link"
        )
    return get_account(connection, link["account_id"]) if link["account_id"] else None
