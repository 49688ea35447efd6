"""To the sign-in provider and back. Each attempt has its own cookie, so tabs do not clash."""

import secrets
from datetime import timedelta
from urllib.parse import parse_qsl, urlencode

import structlog
from flask import g, redirect, render_template, request, url_for

from assign.errors import AssignError, Forbidden, NotFound
from assign.services.access import identities, sessions
from assign.settings import Settings
from assign_admin.web import cookies, current, security
from assign_admin.web.routing import ANYONE, Answer, Pages

ATTEMPT_LIFE = timedelta(minutes=15)
# A cookie holds 4 kB, and all of a request's together count against the limit on headers.
_MAX_ONWARD = 500

log = structlog.get_logger()

page = Pages()


@page("GET /sso", ANYONE)
def begin() -> Answer:
    from assign.services.access import provider  # Authlib is slow to load, and seldom needed.

    settings, onward = _settings(), request.args.get("next", "")
    attempt = provider.Attempt(secrets.token_hex(32), _redirect_uri())
    try:
        url = provider.authorization_url(settings, attempt)
    except AssignError as error:
        return _refused(error, onward)
    kept = {"secret": attempt.secret, "next": onward if len(onward) <= _MAX_ONWARD else ""}
    cookies.write(_cookie(attempt.derive("state")), urlencode(kept), ATTEMPT_LIFE)
    return redirect(url, 303)


@page("GET /sso/callback", ANYONE)
def finish() -> Answer:
    from assign.services.access import provider

    settings, cookie = _settings(), _cookie(request.args.get("state", ""))
    kept = dict(parse_qsl(cookies.read(cookie)))
    onward = security.local_url(kept.get("next", ""))
    if "secret" not in kept:
        if g.account:  # The Back button, or a reload.
            return redirect(onward, 303)
        problem = f"this sign-in took too long, or did not begin in this browser at {_home()}"
        return _refused(Forbidden(problem), onward)
    cookies.remove(cookie)
    try:
        attempt = provider.Attempt(kept["secret"], _redirect_uri())
        claims = provider.read_answer(settings, attempt, request.args)
        security.remember(identities.sign_in(current.database(), settings, claims))
    except AssignError as error:
        return _refused(error, onward)
    cookies.write("renew", "yes", sessions.SESSION_LIFE)
    return redirect(onward, 303)


def _refused(error: AssignError, onward: str) -> Answer:
    log.warning("sign_in_failed", error=str(error), address=request.remote_addr)
    cookies.remove("renew")
    page = render_template("accounts/refused.html", message=str(error), onward=onward)
    return page, error.status


def _settings() -> Settings:
    if not current.settings().oidc_issuer:
        raise NotFound("single sign-on is not set up on this server")
    return current.settings()


def _home() -> str:
    return current.settings().public_url or current.server_url()


def _redirect_uri() -> str:
    return _home() + url_for("single_sign_on.finish")


def _cookie(state: str) -> str:
    return f"attempt_{state[:8]}"
