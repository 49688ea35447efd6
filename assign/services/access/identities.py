"""Accounts of people who come in by single sign-on.

A person is their issuer and subject. Their email, if it is verified, only picks the account at the
first sign-in. It never changes afterwards, as the history and approvals name them by it.
"""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import structlog

from assign.errors import Conflict, Forbidden
from assign.services.access.accounts import (
    Account,
    StaffRole,
    add_account,
    find_accounts,
    get_account,
    overwrite_account,
    shut_out,
)
from assign.services.access.invitations import Invitation
from assign.services.access.sessions import SignedIn, open_short_session
from assign.services.access.staff_tokens import ACTOR, revoke_beyond
from assign.services.config.transaction import Transaction, config_transaction
from assign.services.fields import validate
from assign.settings import Settings
from assign.store.access import accounts, identities
from assign.store.config import records
from assign.store.database import Database

log = structlog.get_logger()


class Claims(NamedTuple):
    """What the provider says of a person."""

    issuer: str
    subject: str
    email: str
    is_email_verified: bool
    name: str
    groups: frozenset[str] | None
    """None where the claim is missing, as some providers leave out an empty one."""


def sign_in(database: Database, settings: Settings, claims: Claims) -> SignedIn:
    """What the groups say is saved even where it shuts the person out."""
    role, who = _role(settings, claims), {"issuer": claims.issuer, "subject": claims.subject}
    with config_transaction(database, ACTOR) as transaction:
        known = identities.find(transaction.connection, **who)
        if known and role:
            account = get_account(transaction.connection, known.account_id)
            _refresh(transaction, account, claims, role, had_group=known.has_group)
        elif known and known.has_group:
            _dismiss(transaction, get_account(transaction.connection, known.account_id))
        elif role:
            _link(transaction, claims, role)
    with database.write() as connection:
        records.state(connection, lock=True)
        known = identities.find(connection, **who)
        if not (role and known and known.has_group):
            raise _without_group(settings, claims)
        account = _enabled(get_account(connection, known.account_id))
        identities.update(connection, account.id, confirmed_at=datetime.now(UTC))
        log.info("signed_in", email=account.email, role=account.role, **who)
        life = timedelta(minutes=settings.oidc_session_minutes)
        return open_short_session(connection, account, life)


def is_linked(database: Database, settings: Settings, account_id: str) -> bool:
    """Whether the provider, and no admin, decides this account's role."""
    with database.read() as connection:
        id = get_account(connection, account_id).id
        return bool(settings.oidc_issuer and identities.find(connection, account_id=id))


def unlink(database: Database, actor: str, id_or_email: str) -> Account:
    """The next person who signs in with the account's address, verified, gets the account."""
    with config_transaction(database, actor) as transaction:
        account = get_account(transaction.connection, id_or_email)
        if not identities.find(transaction.connection, account_id=account.id):
            raise Conflict(f"{account.email} is not linked to the sign-in provider")
        identities.remove(transaction.connection, account.id)
        shut_out(transaction.connection, account)
        _withdraw(transaction, account, None, "was unlinked from the provider")
        return overwrite_account(transaction, "unlinked", account)


def _role(settings: Settings, claims: Claims) -> StaffRole | None:
    giving: dict[StaffRole, frozenset[str]] = {
        "admin": settings.oidc_admin_groups,
        "editor": settings.oidc_editor_groups,
        "reviewer": settings.oidc_reviewer_groups,
    }
    return next((role for role in giving if giving[role] & (claims.groups or set())), None)


def _link(transaction: Transaction, claims: Claims, role: StaffRole) -> None:
    connection = transaction.connection
    if not claims.email:
        raise Forbidden("the provider did not give your email address")
    if not claims.is_email_verified:
        raise Forbidden(f"the provider has not verified your email address, {claims.email}")
    email = validate(Invitation, {"email": claims.email, "role": role}).email
    found = find_accounts(connection, email=email)
    account = _enabled(found[0]) if found else add_account(transaction, "created", email, role)
    # One of another issuer is from before the settings named this provider.
    if identities.find(connection, account_id=account.id, issuer=claims.issuer):
        raise Forbidden(
            f"the account of {email} belongs to another of the provider's users; if that was you, "
            "ask an admin to unlink it"
        )
    who = {"issuer": claims.issuer, "subject": claims.subject}
    identities.put(connection, account.id, **who, has_group=True, confirmed_at=transaction.time)
    # A password would still let them in after they had lost their group.
    shut_out(connection, account)
    accounts.update(connection, account.id, password_hash=None)
    _save(transaction, "linked", account, claims, role)


def _refresh(
    transaction: Transaction, account: Account, claims: Claims, role: StaffRole, had_group: bool
) -> None:
    if not had_group or (role, _name(account, claims)) != (account.role, account.name):
        identities.update(transaction.connection, account.id, has_group=True)
        _save(transaction, "changed" if had_group else "readmitted", account, claims, role)


def _save(
    transaction: Transaction, action: str, account: Account, claims: Claims, role: StaffRole
) -> None:
    if role != account.role:
        _withdraw(transaction, account, role, f"now has the role {role}")
    name, joined_at = _name(account, claims), account.joined_at or transaction.time
    overwrite_account(transaction, action, account, role=role, name=name, joined_at=joined_at)


def _dismiss(transaction: Transaction, account: Account) -> None:
    identities.update(transaction.connection, account.id, has_group=False)
    shut_out(transaction.connection, account)
    _withdraw(transaction, account, None, "has lost their group")
    overwrite_account(transaction, "shut out", account, password_hash=None)


def _withdraw(transaction: Transaction, account: Account, role: StaffRole | None, why: str) -> None:
    """What they made for others, they have seen, and could use themselves."""
    accounts.remove_links(transaction.connection, issued_by=account.actor)
    revoke_beyond(transaction, account.email, role, why)


def _name(account: Account, claims: Claims) -> str:
    return "".join(filter(str.isprintable, claims.name)).strip()[:200] or account.name


def _enabled(account: Account) -> Account:
    if account.disabled_at:
        raise Forbidden(f"the account of {account.email} is disabled")
    return account


def _without_group(settings: Settings, claims: Claims) -> Forbidden:
    problem = "you are in no group that may use this server"
    if claims.groups is None:
        problem += f": the provider sent no claim {settings.oidc_groups_claim!r}"
    log.warning("no_group", email=claims.email, groups=sorted(claims.groups or ()))
    return Forbidden(problem)
