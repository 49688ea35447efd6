"""The admin's cookies: the session, the mark of a known device, and a notice for the next page."""

from datetime import timedelta

from flask import Response, after_this_request, redirect, request

from assign_admin import current
from assign_admin.routing import Answer


def read(kind: str) -> str:
    return request.cookies.get(_name(kind), "")


def write(kind: str, value: str, life: timedelta) -> None:
    @after_this_request
    def add(response: Response) -> Response:
        response.set_cookie(
            _name(kind), value, life, httponly=True, samesite="Lax", secure=request.is_secure
        )
        return response


def remove(kind: str) -> None:
    write(kind, "", timedelta(0))


def done(notice: str, url: str) -> Answer:
    """Ends a successful POST: the page at `url` shows the notice once."""
    write("notice", notice[:300], timedelta(minutes=1))
    return redirect(url, 303)


def take_notice() -> str:
    if notice := read("notice"):
        remove("notice")
    return notice


def _name(kind: str) -> str:
    # Browsers share cookies between the ports of a host, so each store has names of its own.
    store_id = current.worker().config.current.identity[0]
    # The prefix makes browsers refuse a cookie of this name from a sibling domain.
    return f"{'__Host-' if request.is_secure else ''}assign_{store_id[:8]}_{kind}"
