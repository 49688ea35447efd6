"""The admin UI: a Flask app of its own, so that its errors are pages and the API's stay JSON."""

import hashlib
from functools import cache, partial
from operator import attrgetter
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import structlog
from flask import Flask, redirect, render_template, request, url_for
from jinja2 import StrictUndefined
from werkzeug.exceptions import HTTPException
from werkzeug.middleware.dispatcher import DispatcherMiddleware

from assign.errors import AssignError
from assign.server.worker import Worker
from assign.services.config.unit_nouns import unit_noun
from assign.services.receipts import AlreadyDone
from assign.services.reviews.route_guard import Withheld
from assign_admin.forms import sample_size_form
from assign_admin.presenters import buckets, charts, conditions, differences, formats, health_labels
from assign_admin.presenters.conversations import conversation
from assign_admin.presenters.markdown import markdown
from assign_admin.presenters.timelines import commonest_names, span, steps
from assign_admin.web import blindness, cookies, current, proposals, resending, security
from assign_admin.web.routing import Answer, every_page

PREFIX = "/admin"
_STATIC_SECONDS = 365 * 86_400

log = structlog.get_logger()


def mount_admin(app: Flask, worker: Worker) -> None:
    admin = create_admin(worker)
    app.wsgi_app = DispatcherMiddleware(app.wsgi_app, {PREFIX: admin})  # type: ignore[method-assign]
    app.add_url_rule("/", "admin", lambda: redirect(f"{PREFIX}/"))


def create_admin(worker: Worker) -> Flask:
    app = Flask("assign_admin")
    app.extensions["worker"] = worker
    # The gateway has already limited the body's size.
    app.config.update(SEND_FILE_MAX_AGE_DEFAULT=_STATIC_SECONDS, MAX_FORM_MEMORY_SIZE=None)
    pages = every_page()
    for page in pages:
        view = blindness.guarded(page, resending.guarded(proposals.guarded(page)))
        app.add_url_rule(page.path, page.endpoint, view, methods=page.methods)
    app.before_request(partial(security.guard, {page.endpoint: page.permission for page in pages}))
    app.after_request(security.add_headers)
    app.after_request(cookies.send_pending)
    app.register_error_handler(Exception, _error_page)
    app.url_defaults(_version_static)
    _configure_templates(app)
    return app


def _configure_templates(app: Flask) -> None:
    app.jinja_options = {"undefined": StrictUndefined, "trim_blocks": True, "lstrip_blocks": True}
    templates = app.jinja_env
    templates.filters.update(
        formats.FILTERS,
        condition=conditions.describe,
        group_segments=buckets.group_segments,
        health_label=health_labels.health_label,
        unseen_loss=health_labels.unseen_loss,
        readable=differences.readable,
        who_moves=differences.who_moves,
        split=buckets.split,
        state=attrgetter("state"),
        unit_noun=unit_noun,
        conversation=conversation,
        markdown=markdown,
        commonest_names=commonest_names,
        span=span,
        steps=steps,
    )
    templates.globals.update(
        can=current.can,
        csrf_token=security.csrf_token,
        form_id=resending.form_id,
        goal_choices=sample_size_form.goal_choices,
        group_colours=charts.group_colours,
        server_url=current.server_url,
        store_settings=lambda: current.worker().config.current.settings,
        waiting_proposals=proposals.waiting,
        take_notice=cookies.take_notice,
        url_with=_url_with,
    )
    for name in ("ui", "forms", "charts"):
        templates.globals[name] = templates.get_template(f"macros/{name}.html").module


def _url_with(**changes: object) -> str:
    """This page's address with some of its query changed. None removes a parameter."""
    query = {name: value for name, value in (request.args.to_dict() | changes).items() if value}
    return f"{url_for(request.endpoint or '', **request.view_args or {})}?{urlencode(query)}"


def _version_static(endpoint: str, values: dict[str, Any]) -> None:
    if endpoint == "static":
        values["v"] = _digest(values["filename"])


@cache
def _digest(filename: str) -> str:
    content = (Path(__file__).with_name("static") / filename).read_bytes()
    return hashlib.sha256(content).hexdigest()[:10]


def _error_page(error: Exception) -> Answer:
    headers, is_done = [], isinstance(error, AlreadyDone)
    if isinstance(error, AssignError):
        status, message = error.status, str(error)
    elif isinstance(error, HTTPException):
        status = error.code or 500
        message = "there is no page at this address" if status == 404 else error.name
        headers = [header for header in error.get_headers() if header[0] == "Allow"]
    else:
        log.error("request_failed", exc_info=error)
        status, message = 500, "the server failed; its log has the cause"
    kinds = {"is_done": is_done, "is_withheld": isinstance(error, Withheld)}
    page = render_template("error.html", status=status, message=message, **kinds)
    return page, status, headers
