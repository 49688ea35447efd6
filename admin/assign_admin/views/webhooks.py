"""Webhooks: where alerts go, and whether they arrive."""

from typing import Any

from flask import redirect, request, url_for

from assign.errors import Invalid
from assign.services.access.roles import Permission
from assign.services.alerts import deliveries, webhooks
from assign.services.alerts.deliveries import DeliveryQuery
from assign.services.alerts.webhooks import NewWebhook, Webhook, WebhookSettings
from assign.services.fields import validate
from assign_admin.forms.form import Form
from assign_admin.presenters.alerts import ALERT_LABELS
from assign_admin.web import cookies, current
from assign_admin.web.routing import Answer, Pages

PAGE_SIZE = 20

page = Pages()


@page("GET /webhooks", Permission.ADMINISTER)
def index() -> Answer:
    database = current.database()
    listed, last = webhooks.list_webhooks(database), deliveries.last_attempts(database)
    return Form().render("webhooks/list.html", webhooks=listed, last=last)


@page("GET POST /new-webhook", Permission.ADMINISTER)
def create() -> Answer:
    form, issued = _form(None), None
    if request.method == "POST":
        form = Form.submitted()
        with form.checking():
            given = {"url": form["url"].strip(), "format": form["format"] or None}
            new = NewWebhook.model_validate(given | _read(form))
            networks = current.settings().webhook_networks
            issued = webhooks.create_webhook(current.database(), current.actor(), new, networks)
    return form.render("webhooks/new.html", issued=issued, labels=ALERT_LABELS)


@page("GET /webhooks/<webhook_id>", Permission.ADMINISTER)
def show(webhook_id: str) -> Answer:
    database = current.database()
    query = validate(DeliveryQuery, {"before": request.args.get("before"), "limit": PAGE_SIZE})
    return Form().render(
        "webhooks/show.html",
        webhook=webhooks.get_webhook(database, webhook_id),
        last=deliveries.last_attempts(database).get(webhook_id),
        page=deliveries.list_deliveries(database, webhook_id, query),
        labels=ALERT_LABELS,
    )


@page("GET POST /webhooks/<webhook_id>/edit", Permission.ADMINISTER)
def edit(webhook_id: str) -> Answer:
    webhook = webhooks.get_webhook(current.database(), webhook_id)
    form = _form(webhook)
    if request.method == "POST":
        form = Form.submitted()
        with form.checking():
            change = WebhookSettings.model_validate(_read(form))
            webhooks.change_webhook(current.database(), current.actor(), webhook_id, change)
            return cookies.done("The webhook is saved.", _url(webhook_id))
    return form.render("webhooks/edit.html", webhook=webhook, labels=ALERT_LABELS)


@page("POST /webhooks/<webhook_id>/test", Permission.ADMINISTER)
def test(webhook_id: str) -> Answer:
    settings = current.settings()
    if deliveries.send_test(current.database(), settings, current.actor(), webhook_id).problem:
        return redirect(_url(webhook_id), 303)  # Its banner names the problem.
    return cookies.done("The test was delivered.", _url(webhook_id))


@page("POST /webhooks/<webhook_id>/deliveries/<delivery_id>/retry", Permission.ADMINISTER)
def retry(webhook_id: str, delivery_id: str) -> Answer:
    deliveries.retry_delivery(current.database(), webhook_id, delivery_id)
    return cookies.done("It will be tried again in a few seconds.", _url(webhook_id))


@page("POST /webhooks/<webhook_id>/delete", Permission.ADMINISTER)
def delete(webhook_id: str) -> Answer:
    webhooks.delete_webhook(current.database(), current.actor(), webhook_id)
    return cookies.done("The webhook is deleted.", url_for("webhooks.index"))


def _form(webhook: Webhook | None) -> Form:
    events = (webhook and webhook.events) or ALERT_LABELS
    return Form({"name": webhook.name if webhook else ""} | {f"on.{e}": "yes" for e in events})


def _read(form: Form) -> dict[str, Any]:
    """With every box ticked, it also gets the types that a later release adds."""
    events = [type for type in ALERT_LABELS if form[f"on.{type}"]]
    if not events:
        raise Invalid("choose at least one", field="events")
    return {"name": form["name"].strip(), "events": None if events == [*ALERT_LABELS] else events}


def _url(webhook_id: str) -> str:
    return url_for("webhooks.show", webhook_id=webhook_id)
