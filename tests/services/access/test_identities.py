from datetime import UTC, datetime, timedelta

import pytest

from assign.errors import Invalid, NotFound
from assign.services.access import accounts, identities, invitations, sessions, staff_tokens, tokens
from assign.services.access.provider import read_claims
from assign.settings import Settings, load_settings
from assign.store.access import identities as stored
from tests.support.admin import PASSWORD

ISSUER, EMAIL = "https://id.example", "owner@example.com"
SETTINGS = Settings(oidc_issuer=ISSUER, oidc_client_id="assign", oidc_admin_groups="admins")
CLAIMS = identities.Claims(ISSUER, "1", EMAIL, True, "Owner", frozenset(["admins"]))


def test_an_account_with_a_password_is_kept_and_loses_the_password(database):
    joining = invitations.Joining(email=EMAIL, name="Owner", password=PASSWORD)
    before = invitations.join(database, invitations.setup_link(database).code, joining)
    assert sessions.session_account(database, before.secret)
    assert not sessions.session_account(database, before.secret, has_passwords=False)

    after = identities.sign_in(database, SETTINGS, CLAIMS)
    assert sessions.session_account(database, after.secret, False).id == before.account.id
    assert not sessions.session_account(database, before.secret)
    credentials = sessions.Credentials(email=EMAIL, password=PASSWORD)
    with pytest.raises(Invalid, match="wrong"):
        sessions.sign_in(database, credentials, sessions.Browser("127.0.0.1"))

    moved = CLAIMS._replace(issuer="https://new.example", subject="2")
    assert identities.sign_in(database, SETTINGS, moved).account.id == before.account.id


def test_the_staff_tokens_of_someone_who_never_comes_back_lapse(database):
    def active_after(days):
        with database.write() as connection:
            stored.update(connection, account.id, confirmed_at=now - timedelta(days=days))
        staff_tokens.lapsing_task(database, SETTINGS).run()
        return {token.name for token in tokens.list_tokens(database) if not token.revoked_at}

    account, now = identities.sign_in(database, SETTINGS, CLAIMS).account, datetime.now(UTC)
    for actor, name, role in [
        (EMAIL, "own", "admin"),
        ("token:own", "second-hand", "reviewer"),
        (EMAIL, "shop", "service"),
        ("cli:operator", "deploys", "admin"),
    ]:
        tokens.create_token(database, actor, tokens.NewToken(name=name, role=role))
    assert active_after(29) == {"own", "second-hand", "shop", "deploys"}
    assert active_after(31) == {"shop", "deploys"}


def test_a_link_does_only_what_it_was_made_for(database):
    invitation = invitations.invite(
        database, "test", invitations.Invitation(email=EMAIL, role="editor")
    )
    rescue = invitations.rescue_link(database, "test", invitations.Rescue(email=EMAIL))
    with pytest.raises(NotFound):
        invitations.use_rescue_link(database, invitation.code)
    with pytest.raises(NotFound):
        invitations.link_account(database, rescue.code)
    accounts.disable_account(database, "test", EMAIL)
    with pytest.raises(NotFound):
        invitations.use_rescue_link(database, rescue.code)


@pytest.mark.parametrize(
    ("sources", "is_trusting", "is_verified"),
    [
        ([{"email": EMAIL, "email_verified": "true"}], False, True),
        ([{"email": EMAIL}, {"email": EMAIL, "email_verified": True}], False, True),
        ([{"email": EMAIL}, {"email": "other@example.com", "email_verified": True}], False, False),
        ([{"email": EMAIL}], True, True),
        ([{"email": EMAIL, "email_verified": False}], True, False),
    ],
)
def test_which_addresses_count_as_verified(sources, is_trusting, is_verified):
    settings = SETTINGS.model_copy(update={"oidc_trust_emails": is_trusting})
    assert read_claims(settings, ISSUER, sources).is_email_verified is is_verified


@pytest.mark.parametrize("claim", ["realm_access.roles", "https://shop.example/roles"])
def test_the_groups_claim_may_be_a_path_or_a_url(claim):
    said = {"realm_access": {"roles": ["a"]}, "https://shop.example/roles": ["a"]}
    settings = SETTINGS.model_copy(update={"oidc_groups_claim": claim})
    assert read_claims(settings, ISSUER, [said]).groups == {"a"}


def test_settings_that_are_half_given_name_what_is_missing(monkeypatch):
    for name, value, missing in [
        ("CLIENT_ID", "assign", "ISSUER: is required"),
        ("ISSUER", "http://id.example", "ISSUER: must look like"),
        ("ISSUER", ISSUER, "ADMIN_GROUPS: is required"),
    ]:
        monkeypatch.setenv(f"ASSIGN_OIDC_{name}", value)
        with pytest.raises(Invalid, match=missing):
            load_settings()
    monkeypatch.setenv("ASSIGN_OIDC_ADMIN_GROUPS", '["cn=a,dc=b"]')
    assert load_settings().oidc_admin_groups == {"cn=a,dc=b"}
