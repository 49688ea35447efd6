"""The OpenID Connect provider: sending a browser there, and learning who came back.

Nothing is cached, so any replica can finish any sign-in, and a new or withdrawn key counts at once.
"""

import hmac
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import requests
import structlog
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client import (
    BaseApp,
    FrameworkIntegration,
    OAuth2Mixin,
    OpenIDMixin,
)
from authlib.integrations.requests_client import OAuth2Session
from joserfc.errors import JoseError

from assign.errors import Forbidden, Unavailable
from assign.services.access.identities import Claims
from assign.settings import Settings

TIMEOUT_SECONDS = 5
_SCOPES = "openid email profile"

log = structlog.get_logger()


class Attempt(NamedTuple):
    secret: str
    """Only the browser that began the attempt holds it."""
    redirect_uri: str

    def derive(self, purpose: str) -> str:
        return hmac.digest(self.secret.encode(), purpose.encode(), "sha256").hex()


class _Client(OAuth2Mixin[requests.Response], OpenIDMixin, BaseApp[requests.Response]):
    client_cls = OAuth2Session


def authorization_url(settings: Settings, attempt: Attempt) -> str:
    with _talking_to(settings) as client:
        # Some providers need this scope, and others refuse it.
        knows_groups = "groups" in client.server_metadata.get("scopes_supported", ())
        scopes = settings.oidc_scopes or _SCOPES + " groups" * knows_groups
        request = client.create_authorization_url(
            attempt.redirect_uri,
            scope=" ".join(dict.fromkeys(["openid", *scopes.replace(",", " ").split()])),
            **{name: attempt.derive(name) for name in ("state", "nonce", "code_verifier")},
        )
        return str(request["url"])


def read_answer(settings: Settings, attempt: Attempt, answer: Mapping[str, str]) -> Claims:
    """`answer` is the query that the browser came back with."""
    if not hmac.compare_digest(answer.get("state", "").encode(), attempt.derive("state").encode()):
        raise _refusal("its state is not this browser's")
    if "code" not in answer:
        raise _refusal(answer.get("error_description") or answer.get("error", "it has no code"))
    with _talking_to(settings) as client:
        issuer = client.server_metadata["issuer"]
        if answer.get("iss", issuer) != issuer:
            raise _refusal("it came from another issuer")
        token = client.fetch_access_token(
            attempt.redirect_uri, code=answer["code"], code_verifier=attempt.derive("code_verifier")
        )
        claims = token["userinfo"] = client.parse_id_token(
            token,
            attempt.derive("nonce"),
            {
                "iss": {"essential": True, "values": [issuer]},
                "aud": {"essential": True, "values": [settings.oidc_client_id or ""]},
            },
        )
        if claims is None:
            raise _refusal("it has no ID token")
        # Many providers keep the ID token small, and tell the rest only when asked.
        sources: list[Mapping[str, Any]] = [claims]
        wanted = ("email", "email_verified", settings.oidc_groups_claim)
        is_whole = all(_claim(claims, name) is not None for name in wanted)
        if not is_whole and "userinfo_endpoint" in client.server_metadata:
            sources.append(client.userinfo(token=token))
    return read_claims(settings, issuer, sources)


@contextmanager
def _talking_to(settings: Settings) -> Iterator[_Client]:
    issuer, secret = (settings.oidc_issuer or "").rstrip("/"), settings.oidc_client_secret
    client = _Client(
        FrameworkIntegration("provider"),
        client_id=settings.oidc_client_id,
        client_secret=secret and secret.get_secret_value(),
        server_metadata_url=f"{issuer}/.well-known/openid-configuration",
        client_kwargs={"code_challenge_method": "S256", "default_timeout": TIMEOUT_SECONDS},
    )
    try:
        methods = client.load_server_metadata().get("token_endpoint_auth_methods_supported")
        if secret and methods and "client_secret_basic" not in methods:
            client.client_kwargs["token_endpoint_auth_method"] = "client_secret_post"
        yield client
    except requests.RequestException as error:
        log.error("provider_unreachable", issuer=issuer, error=str(error))
        raise Unavailable(
            "the sign-in provider gave no usable answer, and the server's log has the cause. "
            "Whoever runs this server can let you in with `assign account rescue`"
        ) from error
    except (AuthlibBaseError, JoseError) as error:
        raise _refusal(str(error)) from error


def read_claims(settings: Settings, issuer: str, sources: list[Mapping[str, Any]]) -> Claims:
    def first(name: str) -> Any:
        return next((found for each in sources if (found := _claim(each, name)) is not None), None)

    name, email = settings.oidc_groups_claim, first("email")
    groups = first(name)
    if groups is None and name in (first("_claim_names") or ()):
        raise _refusal("you have too many groups for it to list; it should send only this app's")
    # A source speaks only for the address that it gives itself.
    marks = {
        str(each.get("email_verified")).lower() for each in sources if each.get("email") == email
    }
    return Claims(
        issuer=issuer,
        subject=str(first("sub")),
        email=str(email or ""),
        is_email_verified=marks - {"none"} == {"true"}
        or (settings.oidc_trust_emails and marks == {"none"}),
        name=str(first("name") or ""),
        groups=None
        if groups is None
        else frozenset(map(str, groups if isinstance(groups, list) else [groups])),
    )


def _claim(claims: Any, name: str) -> Any:
    """By its exact name, or else by a path such as `realm_access.roles`."""
    if not isinstance(claims, Mapping):
        return None
    if name in claims or "." not in name:
        return claims.get(name)
    outer, _, inner = name.partition(".")
    return _claim(claims.get(outer), inner)


def _refusal(cause: str) -> Forbidden:
    return Forbidden(f"the provider's answer does not sign you in: {cause[:300]}")
