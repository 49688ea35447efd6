"""What stands before every page: who is asking, whether they may, and whether they meant to."""

import hmac
import re
import secrets
from datetime import timedelta
from urllib.parse import urlencode

from flask import Response, g, redirect, render_template, request, url_for

from assign.errors import Forbidden
from assign.services.access import sessions
from assign.services.access.roles import PERMITTED_ROLES, Permission
from assign_admin.forms.form import Form
from assign_admin.web import cookies, current, resending
from assign_admin.web.routing import ANYONE, Answer

DEVICE_LIFE = timedelta(days=365)
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def guard(permissions: dict[str, Permission | None]) -> Answer | None:
    """Runs before every view. One that is not in `permissions` fails, and is not served."""
    if request.endpoint == "static":
        return None
    g.secret = cookies.read("session")
    g.has_passwords = current.settings().has_passwords
    g.has_provider = bool(current.settings().oidc_issuer)
    g.account = (
        sessions.session_account(current.database(), g.secret, g.has_passwords)
        if g.secret
        else None
    )
    if request.endpoint is None:
        return None
    permission = permissions[request.endpoint]
    is_reading = request.method in ("GET", "HEAD")
    if permission is not ANYONE:
        if g.account is None:
            if answer := resending.earlier_redirect():
                return answer
            if not is_reading and _may_hold():
                return _held_form()
            return redirect(url_for("sign_in.sign_in", next=_here() if is_reading else None), 303)
        if g.account.role not in PERMITTED_ROLES[permission]:
            raise Forbidden(f"your role, {g.account.role}, may not {permission.value}")
    if is_reading or _has_csrf_token():
        return None
    if _may_hold():
        return _held_form()
    raise Forbidden("this form is out of date or came from another site; reload it and retry")


def add_headers(response: Response) -> Response:
    response.headers.update(_HEADERS)
    if request.endpoint != "static":
        response.headers["Cache-Control"] = "no-store"
    return response


def csrf_token() -> str:
    """Derived from the session's secret. A visitor gets a secret that opens no session."""
    if not g.secret:
        g.secret = secrets.token_hex(32)
        cookies.write("session", g.secret, sessions.SESSION_LIFE)
    return hmac.digest(g.secret.encode(), b"csrf", "sha256").hex()


def browser() -> sessions.Browser:
    return sessions.Browser(request.remote_addr or "", cookies.read("device"))


def remember(signed_in: sessions.SignedIn) -> None:
    g.secret, g.account = signed_in.secret, signed_in.account
    cookies.write("session", signed_in.secret, sessions.SESSION_LIFE)
    if signed_in.device:
        cookies.write("device", signed_in.device, DEVICE_LIFE)


def local_url(url: str) -> str:
    """`url` if it is one of these pages, or else the first page."""
    is_local = url.startswith(f"{request.script_root}/") and re.fullmatch(r"[^\s\\]+", url)
    return url if is_local and url.isprintable() and "/." not in url else url_for("home.index")


def _here() -> str:
    return request.script_root + request.full_path.rstrip("?")


def _has_csrf_token() -> bool:
    sent = request.form.get("csrf", "")
    from_here = request.headers.get("Sec-Fetch-Site", "same-origin") in ("same-origin", "none")
    return bool(from_here and g.secret) and hmac.compare_digest(
        sent.encode(), csrf_token().encode()
    )


def _may_hold() -> bool:
    """Only a form with fields to lose: never one that another site made, or with a password."""
    # Browsers send the first header over HTTPS and to localhost only.
    site = request.headers.get("Sec-Fetch-Site")
    from_here = site == "same-origin" if site else request.origin == current.server_url()
    typed = Form.submitted().values
    return from_here and bool(typed) and "password" not in typed


def _held_form() -> Answer:
    """Keeps a form whose session has ended, for its author to send again once signed in."""
    form = Form.submitted()
    if g.account:
        page = render_template("accounts/resend.html", form=form, onward=_here())
    else:
        held = Form({"held": urlencode(form.values)})
        page = render_template("accounts/sign_in.html", form=held, typed=form, onward=_here())
    return page, Forbidden.status
