"""The rules for accounts, links and sessions, on both databases."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial

import pytest
from werkzeug.security import generate_password_hash

from assign.errors import AssignError, Conflict, Invalid, NotFound
from assign.services.access import accounts, invitations, sessions
from assign.services.access.accounts import RoleChange
from assign.services.access.invitations import Invitation, Joining
from assign.services.access.sessions import Browser, Credentials, TooManyAttempts
from assign.store.schema import metadata
from tests.support.admin import PASSWORD

STRANGER = Browser("203.0.113.9")


@pytest.fixture(autouse=True)
def cheap_hashes(monkeypatch):
    cheap = partial(generate_password_hash, method="scrypt:256:8:1")
    monkeypatch.setattr(sessions, "generate_password_hash", cheap)


def join(database, link, email="first@example.com"):
    return invitations.join(database, link.code, Joining(email=email, name="A", password=PASSWORD))


def invite(database, email, role="admin", by="test"):
    return invitations.invite(database, by, Invitation(email=email, role=role))


def sign_in(database, email, password=PASSWORD, browser=STRANGER):
    return sessions.sign_in(database, Credentials(email=email, password=password), browser)


def at_once(*calls):
    """The code of each call's refusal, or `ok`."""

    def outcome(call):
        try:
            call()
        except AssignError as error:
            return error.code
        return "ok"

    with ThreadPoolExecutor(8) as pool:
        return sorted(pool.map(outcome, calls))


def test_only_one_of_the_setup_links_makes_an_admin(database):
    invite(database, "never-joined@example.com")
    links = [invitations.setup_link(database) for _ in range(2)]
    tries = [partial(join, database, links[n % 2], f"{n}@example.com") for n in range(4)]
    assert at_once(*tries) == ["dead_link"] * 3 + ["ok"]
    assert invitations.setup_link(database) is None


def test_a_link_works_once_for_its_own_account_and_no_secret_is_stored(database):
    link = invite(database, " Editor@Example.com", "editor")
    joined = join(database, link, "other@example.com")
    assert (joined.account.email, joined.account.role) == ("editor@example.com", "editor")
    with pytest.raises(NotFound):
        join(database, link)
    with pytest.raises(Conflict):
        invite(database, "EDITOR@example.com")
    unused = invite(database, "unused@example.com")
    with database.read() as connection:
        stored = str([connection.execute(table.select()).all() for table in metadata.sorted_tables])
    assert "unused@example.com" in stored
    assert not [secret for secret in (unused.code, joined.secret, PASSWORD) if secret in stored]


def test_links_and_sessions_expire(database, monkeypatch):
    monkeypatch.setattr(sessions, "SESSION_LIFE", timedelta(0))
    joined = join(database, invitations.setup_link(database))
    assert sessions.session_account(database, joined.secret) is None
    monkeypatch.setattr(invitations, "INVITATION_LIFE", timedelta(0))
    with pytest.raises(NotFound):
        join(database, invite(database, "late@example.com"))


def test_two_admins_cannot_remove_each_other_at_once(database):
    first, second = (join(database, invite(database, f"{n}@example.com")).account for n in "ab")
    invite(database, "only-invited@example.com")
    assert at_once(
        partial(accounts.disable_account, database, first.actor, second.id),
        partial(accounts.change_role, database, second.actor, first.id, RoleChange(role="editor")),
    ) == ["last_admin", "ok"]
    with pytest.raises(Conflict):
        invitations.reset_password(database, first.actor, first.id)


def test_disabling_ends_sessions_and_the_links_that_the_person_made(database):
    join(database, invitations.setup_link(database))
    leaver = join(database, invite(database, "leaver@example.com"))
    spare = invite(database, "spare@example.com", by=leaver.account.actor)
    accounts.disable_account(database, "test", leaver.account.id)
    with pytest.raises(Invalid):
        sign_in(database, "leaver@example.com")
    with pytest.raises(NotFound):
        join(database, spare)
    accounts.enable_account(database, "test", leaver.account.id)
    assert sessions.session_account(database, leaver.secret) is None
    assert sign_in(database, "leaver@example.com").account.id == leaver.account.id


def test_guesses_made_at_once_stop_at_the_limit_but_not_the_owner(database, monkeypatch):
    owner = join(database, invitations.setup_link(database))
    guesses = [
        partial(sign_in, database, "first@example.com", "wrong", Browser(str(n))) for n in range(14)
    ]
    assert at_once(*guesses) == ["too_many_attempts"] * 4 + ["wrong_password"] * 10
    with pytest.raises(TooManyAttempts):
        sign_in(database, "first@example.com", browser=Browser("1", owner.device[:-1] + "é"))
    assert sign_in(database, "first@example.com", browser=Browser("1", owner.device))
    monkeypatch.setattr(sessions, "ATTEMPT_WINDOW", timedelta(0))
    assert sign_in(database, "first@example.com")


def test_one_address_cannot_try_many_accounts(database, monkeypatch):
    monkeypatch.setattr(sessions, "ATTEMPTS_PER_ADDRESS", 3)
    guesses = [partial(sign_in, database, f"{n}@example.com") for n in range(4)]
    assert at_once(*guesses) == ["too_many_attempts"] + ["wrong_password"] * 3
