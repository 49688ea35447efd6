"""Passwords and signing in.

Sessions and attempts are in the store, so every worker and replica shares them.
"""

import hmac
import secrets
import threading
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Annotated, NamedTuple

import structlog
from pydantic import Field
from werkzeug.security import check_password_hash, generate_password_hash

from assign.errors import AssignError, Forbidden, Invalid
from assign.services.access.accounts import Account, Email, get_account, shut_out
from assign.services.access.tokens import token_hash
from assign.services.fields import Model
from assign.settings import Settings
from assign.store.access import accounts, sessions
from assign.store.config import records
from assign.store.database import Connection, Database

SESSION_LIFE = timedelta(days=14)
ATTEMPT_WINDOW = timedelta(minutes=15)
ATTEMPTS_PER_ACCOUNT = 10
ATTEMPTS_PER_ADDRESS = 100

log = structlog.get_logger()

MIN_LENGTH = 12

Password = Annotated[str, Field(min_length=MIN_LENGTH, max_length=1_000, repr=False)]

# Each hash takes 32 MB and a core for tens of milliseconds, and decisions share the process.
_one_at_a_time = threading.Lock()


class TooManyAttempts(AssignError):
    code = "too_many_attempts"
    status = 429


class Credentials(Model):
    email: Email
    password: Annotated[str, Field(max_length=1_000, repr=False)]


class PasswordChange(Model):
    current_password: Annotated[str, Field(max_length=1_000, repr=False)]
    password: Password


class Browser(NamedTuple):
    address: str
    device: str = ""
    """What an earlier sign-in left in this browser, if anything."""


class SignedIn(NamedTuple):
    account: Account
    secret: str
    device: str = ""
    """Empty where no password was involved."""


def require_passwords(settings: Settings) -> None:
    if not settings.has_passwords:
        raise Forbidden("passwords are off, as people come in by single sign-on")


def sign_in(database: Database, credentials: Credentials, browser: Browser) -> SignedIn:
    stored = _check_password(database, credentials, browser)
    with database.write() as connection:
        records.state(connection, lock=True)
        # A reset or a disabling may have come while the password was being checked.
        if stored is None or stored != accounts.password_hash(connection, credentials.email):
            raise Invalid("the email or the password is wrong", code="wrong_password")
        log.info("signed_in", email=credentials.email, address=browser.address)
        return open_session(connection, get_account(connection, credentials.email), stored)


def change_password(
    database: Database, account: Account, change: PasswordChange, browser: Browser
) -> SignedIn:
    """Signs every other browser out."""
    credentials = Credentials(email=account.email, password=change.current_password)
    stored = _check_password(database, credentials, browser)
    password_hash = hash_password(change.password)
    with database.write() as connection:
        records.state(connection, lock=True)
        if stored is None or stored != accounts.password_hash(connection, account.email):
            raise Invalid("this is not your password", field="current_password")
        shut_out(connection, account)
        accounts.update(connection, account.id, password_hash=password_hash)
        log.info("password_changed", email=account.email, address=browser.address)
        return open_session(connection, account, password_hash)


def open_session(connection: Connection, account: Account, password_hash: str) -> SignedIn:
    secret = _add_session(connection, account, SESSION_LIFE, by_password=True)
    return SignedIn(account, secret, _device(password_hash, secrets.token_hex(8)))


def open_short_session(connection: Connection, account: Account, life: timedelta) -> SignedIn:
    """For someone whom the provider or the command line vouches for."""
    return SignedIn(account, _add_session(connection, account, life, by_password=False))


def _add_session(
    connection: Connection, account: Account, life: timedelta, *, by_password: bool
) -> str:
    now, secret = datetime.now(UTC), secrets.token_hex(32)
    sessions.add(
        connection,
        now,
        sha256=token_hash(secret),
        account_id=account.id,
        expires_at=now + life,
        by_password=by_password,
    )
    return secret


def session_account(database: Database, secret: str, has_passwords: bool = True) -> Account | None:
    """Turning passwords off also ends the sessions that they opened."""
    with database.read() as connection:
        row = sessions.account(connection, token_hash(secret), datetime.now(UTC), has_passwords)
    return Account(**row) if row else None


def sign_out(database: Database, secret: str) -> None:
    with database.write() as connection:
        sessions.remove(connection, sha256=token_hash(secret))


def _check_password(database: Database, credentials: Credentials, browser: Browser) -> str | None:
    """The stored hash, if the password is right.

    The attempt is counted before it is checked, so guesses made at once cannot pass the limit. A
    browser that has signed in before has a count of its own, so a stranger cannot lock it out.
    """
    now = datetime.now(UTC)
    with database.write(incidental=True) as connection:
        records.state(connection, lock=True)
        stored = accounts.password_hash(connection, credentials.email)
        known = stored is not None and hmac.compare_digest(
            browser.device.encode(), _device(stored, browser.device.partition(".")[0]).encode()
        )
        subject = token_hash(browser.device if known else credentials.email)
        sessions.remove_attempts_before(connection, now - ATTEMPT_WINDOW)
        from_address = 0 if known else sessions.count_attempts(connection, address=browser.address)
        if (
            from_address >= ATTEMPTS_PER_ADDRESS
            or sessions.count_attempts(connection, subject=subject) >= ATTEMPTS_PER_ACCOUNT
        ):
            minutes = ATTEMPT_WINDOW // timedelta(minutes=1)
            raise TooManyAttempts(f"too many wrong passwords; try again in {minutes} minutes")
        sessions.add_attempt(connection, subject=subject, address=browser.address, time=now)
    if not _is_password(credentials.password, stored):
        log.warning("sign_in_failed", email=credentials.email, address=browser.address)
        return None
    with database.write(incidental=True) as connection:
        records.state(connection, lock=True)
        sessions.remove_attempts(connection, subject)
    return stored


def _device(password_hash: str, nonce: str) -> str:
    return f"{nonce}.{hmac.digest(password_hash.encode(), nonce.encode(), 'sha256').hex()}"


def hash_password(password: str) -> str:
    with _one_at_a_time:
        return generate_password_hash(password)


def _is_password(password: str, stored: str | None) -> bool:
    """Takes as long with no stored hash, so that timing does not tell who has an account."""
    stored = stored or _decoy()
    with _one_at_a_time:
        return check_password_hash(stored, password)


@cache
def _decoy() -> str:
    return hash_password(secrets.token_hex(32))
