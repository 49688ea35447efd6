"""What stands before every page: who is asking, whether they may, and whether they meant to."""

import hmac
import re
import secrets
from datetime import timedelta

from flask import Response, g, redirect, request, url_for

from assign.errors import Forbidden
from assign.services import sessions
from assign.services.roles import PERMITTED_ROLES, Permission
from assign_admin import cookies, current
from assign_admin.routing import ANYONE, Answer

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
    g.account = sessions.session_account(current.database(), g.secret) if g.secret else None
    if request.endpoint is None:
        return None
    permission = permissions[request.endpoint]
    is_reading = request.method in ("GET", "HEAD")
    if permission is not ANYONE:
        if g.account is None:
            back = request.script_root + request.full_path.rstrip("?") if is_reading else None
            return redirect(url_for("sign_in.sign_in", next=back), 303)
        if g.account.role not in PERMITTED_ROLES[permission]:
            raise Forbidden(f"your role, {g.account.role}, may not {permission.value}")
    if not is_reading:
        _check_csrf()
    return None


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
    cookies.write("session", signed_in.secret, sessions.SESSION_LIFE)
    cookies.write("device", signed_in.device, DEVICE_LIFE)


def local_url(url: str) -> str:
    """`url` if it is one of these pages, or else the first page."""
    is_local = url.startswith(f"{request.script_root}/") and re.fullmatch(r"[^\s\\]+", url)
    return url if is_local and url.isprintable() and "/." not in url else url_for("listing.index")


def _check_csrf() -> None:
    sent = request.form.get("csrf", "")
    from_here = request.headers.get("Sec-Fetch-Site", "same-origin") in ("same-origin", "none")
    if not (from_here and g.secret and hmac.compare_digest(sent.encode(), csrf_token().encode())):
        raise Forbidden("this form is out of date or came from another site; reload it and retry")
