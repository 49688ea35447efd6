"""Setting webhooks up. A URL's path can be a secret, as Slack's is, so only its origin is shown."""

import base64
import secrets
from contextlib import suppress
from ipaddress import ip_address
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import Field, HttpUrl

from assign.errors import Conflict, Invalid, NotFound
from assign.services.alerts.messages import AlertType, Format
from assign.services.alerts.webhook_http import Networks, is_allowed, refusal
from assign.services.config.transaction import config_transaction
from assign.services.fields import Line, Model, Time
from assign.store.alerts import webhooks
from assign.store.database import Connection, Database

KIND = "webhook"
MAX_WEBHOOKS = 50
_SLACK_HOSTS = ("hooks.slack.com", "hooks.slack-gov.com")


class WebhookSettings(Model):
    """In a change, a field that is left out keeps its value."""

    name: Line = ""
    events: Annotated[list[AlertType], Field(min_length=1, max_length=100)] | None = None
    """The types of alert that it is sent. If null, all of them."""


class NewWebhook(WebhookSettings):
    url: HttpUrl
    format: Format | None = None
    """By default `slack` for a URL of Slack's, and `standard` for any other."""


class Webhook(Model):
    id: str
    name: str
    url: str
    """Without its path."""
    format: Format
    events: list[str] | None
    created_at: Time
    created_by: str

    @property
    def label(self) -> str:
        return self.name or self.url


class IssuedWebhook(Webhook):
    secret: str
    """Checks a delivery's signature. It is shown this once."""


def create_webhook(
    database: Database, actor: str, new: NewWebhook, networks: Networks
) -> IssuedWebhook:
    _check_url(new.url, networks)
    id, secret = secrets.token_hex(6), f"whsec_{base64.b64encode(secrets.token_bytes(24)).decode()}"
    with config_transaction(database, actor) as transaction:
        if len(webhooks.every(transaction.connection)) >= MAX_WEBHOOKS:
            raise Conflict(f"a store has at most {MAX_WEBHOOKS} webhooks; delete one first")
        webhooks.add(
            transaction.connection,
            id=id,
            name=new.name,
            url=str(new.url),
            secret=secret,
            format=new.format or ("slack" if new.url.host in _SLACK_HOSTS else "standard"),
            events=new.events,
            created_at=transaction.time,
            created_by=actor,
        )
        webhook = _shown(stored(transaction.connection, id))
        transaction.record("created", KIND, webhook.label, None, _document(webhook))
    return IssuedWebhook(**dict(webhook), secret=secret)


def list_webhooks(database: Database) -> list[Webhook]:
    with database.read() as connection:
        return list(map(_shown, webhooks.every(connection)))


def get_webhook(database: Database, id: str) -> Webhook:
    with database.read() as connection:
        return _shown(stored(connection, id))


def change_webhook(database: Database, actor: str, id: str, change: WebhookSettings) -> Webhook:
    with config_transaction(database, actor) as transaction:
        before = _shown(stored(transaction.connection, id))
        after = before.model_copy(update=change.model_dump(exclude_unset=True))
        if after != before:
            webhooks.update(transaction.connection, id, name=after.name, events=after.events)
            transaction.record("changed", KIND, after.label, _document(before), _document(after))
    return after


def delete_webhook(database: Database, actor: str, id: str, reason: str = "") -> Webhook:
    """Deliveries that still wait are never sent."""
    with config_transaction(database, actor, reason) as transaction:
        webhook = _shown(stored(transaction.connection, id))
        webhooks.remove(transaction.connection, id)
        transaction.record("deleted", KIND, webhook.label, _document(webhook), None)
    return webhook


def stored(connection: Connection, id: str) -> Any:
    """With its secrets."""
    for row in webhooks.every(connection):
        if row.id == id:
            return row
    raise NotFound(f"no webhook {id[:200]!r}", code="unknown_webhook")


def _check_url(url: HttpUrl, networks: Networks) -> None:
    """Only to say so early, and with no lookup. What counts is the check at each delivery."""
    if url.username or url.password:
        raise Invalid("cannot hold a user or password; check the signature instead", field="url")
    if url.port == 0:
        raise Invalid("must have a port from 1 to 65535", field="url")
    host = (url.host or "").strip("[]")
    with suppress(ValueError):
        addresses = ["127.0.0.1", "::1"] if host == "localhost" else [host]
        if not any(is_allowed(ip_address(address), networks) for address in addresses):
            raise Invalid(refusal(host), field="url", code="private_address")


def _shown(row: Any) -> Webhook:
    parts = urlsplit(row.url)
    has_more = parts.path != "/" or parts.query
    origin = f"{parts.scheme}://{parts.netloc}/{'…' if has_more else ''}"
    return Webhook(**{name: getattr(row, name) for name in Webhook.model_fields} | {"url": origin})


def _document(webhook: Webhook) -> dict[str, Any]:
    return webhook.model_dump(mode="json", exclude={"created_by"})
