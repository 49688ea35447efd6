"""The admin's cookies: the session, the mark of a known device, and a notice for the next page."""

from datetime import timedelta

from flask import Response, g, redirect, request

from assign_admin.web import current
from assign_admin.web.routing import Answer

# The value and life of each kind that the answer will set.
Pending = dict[str, tuple[str, timedelta]]


def read(kind: str) -> str:
    return request.cookies.get(_name(kind), "")


def write(kind: str, value: str, life: timedelta) -> None:
    g.setdefault("cookies", {})[kind] = value, life


def take_pending() -> Pending:
    pending: Pending = g.pop("cookies", {})
    return pending


def send_pending(response: Response) -> Response:
    for kind, (value, life) in take_pending().items():
        response.set_cookie(
            _name(kind), value, life, httponly=True, samesite="Lax", secure=request.is_secure
        )
    return response


def remove(kind: str) -> None:
    write(kind, "", timedelta(0))


def done(notice: str, url: str) -> Answer:
    """Ends a successful POST: the page at `url` shows the notice once."""
    write_notice(notice)
    return redirect(url, 303)


def write_notice(notice: str) -> None:
    write("notice", notice[:300], timedelta(minutes=1))


def take_notice() -> str:
    if notice := read("notice"):
        remove("notice")
    return notice


def _name(kind: str) -> str:
    # Browsers share cookies between the ports of a host, so each store has names of its own.
    store_id = current.worker().config.current.identity[0]
    # The prefix makes browsers refuse a cookie of this name from a sibling domain.
    return f"{'__Host-' if request.is_secure else ''}assign_{store_id[:8]}_{kind}"
