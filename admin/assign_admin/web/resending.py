"""A form that is sent twice, by a double click or a reload, is done once and says so."""

import secrets
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

import msgspec
from flask import Response, g, make_response, render_template, request

from assign.services.receipts import AlreadyDone, Once, Outcome
from assign_admin.web import cookies, current
from assign_admin.web.routing import Answer, Page

# A page can hold a secret, and lists that go out of date.
PAGE_LIFE = timedelta(minutes=5)
_DONE_ONCE = "The form was sent twice, and done once."


class _Kept(msgspec.Struct):
    status: int
    headers: list[tuple[str, str]]
    body: bytes
    cookies: cookies.Pending


def form_id(is_refused: bool) -> str:
    """New each time a form is drawn, unless it comes back to be corrected."""
    return (is_refused and request.form.get("once")) or secrets.token_hex(16)


def guarded(page: Page) -> Callable[..., Answer]:
    def view(**arguments: str) -> Answer:
        def work() -> bytes:
            response = make_response(page.view(**arguments))
            headers, pending = response.headers.to_wsgi_list(), cookies.take_pending()
            kept = _Kept(response.status_code, headers, response.get_data(), pending)
            return msgspec.msgpack.encode(kept)

        once = _once()
        return _answer(once.run(work, resumable=page.resumable)) if once else page.view(**arguments)

    return view


def earlier_redirect() -> Response | None:
    """For a form whose first copy ended the session, as a change of password does."""
    outcome = (once := _once()) and once.earlier()
    return _answer(outcome) if outcome and _read(outcome).status == 303 else None


def _once() -> Once | None:
    """The same form with other values is another request."""
    if request.method != "POST" or not (g.secret and request.form.get("once")):
        return None
    key = repr([request.full_path, list(request.form.items(multi=True))])
    return Once(current.database(), g.secret, key, b"")


def _read(outcome: Outcome) -> _Kept:
    return msgspec.msgpack.decode(outcome.answer, type=_Kept)


def _answer(outcome: Outcome) -> Response:
    kept = _read(outcome)
    response = Response(kept.body, kept.status, kept.headers)
    for kind, (value, life) in kept.cookies.items():
        cookies.write(kind, value, life)
    if not outcome.first_done_at:
        return response
    if response.location:
        notice, _ = kept.cookies.get("notice", ("", None))
        cookies.write_notice(f"{notice} {_DONE_ONCE}".strip())
    elif datetime.now(UTC) - outcome.first_done_at > PAGE_LIFE:
        raise AlreadyDone
    else:
        toast = render_template("parts/notice.html", notice=_DONE_ONCE)
        response.set_data(kept.body.replace(b"</body>", f"{toast}</body>".encode()))
    return response
