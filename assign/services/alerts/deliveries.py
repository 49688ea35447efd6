"""What admins do with deliveries: read them, send a test, and try a failed one again."""

import re
from typing import Annotated, Any, Literal

from pydantic import Field

from assign.errors import Conflict, NotFound
from assign.services.alerts.messages import Alert
from assign.services.alerts.outbox import RETRIED_FOR, new_delivery
from assign.services.alerts.webhook_sender import attempt, sending
from assign.services.alerts.webhooks import stored
from assign.services.config import catalog
from assign.services.fields import Model, Time
from assign.settings import Settings
from assign.store.alerts import deliveries, webhooks
from assign.store.config import records
from assign.store.database import Connection, Database


class Delivery(Model):
    id: str
    """The `webhook-id` header of every attempt."""
    type: str
    text: str
    created_at: Time
    state: Literal["waiting", "sending", "delivered", "failed"]
    attempts: int
    tried_at: Time | None
    """When the last attempt ended."""
    status: int | None
    """Its HTTP status, if it got an answer."""
    problem: str | None
    next_at: Time | None
    """When it is tried next, at the earliest."""


class DeliveryQuery(Model):
    before: Annotated[int, Field(ge=0, le=2**53)] | None = None
    """Continues from the previous page's `next_before`."""
    limit: Annotated[int, Field(ge=1, le=500)] = 50


class DeliveryPage(Model):
    deliveries: list[Delivery]
    """Newest first."""
    next_before: int | None


def list_deliveries(database: Database, webhook_id: str, query: DeliveryQuery) -> DeliveryPage:
    with database.read() as connection:
        stored(connection, webhook_id)
        rows = deliveries.page(connection, webhook_id, query.before, query.limit + 1)
    shown = rows[: query.limit]
    next_before = shown[-1].number if len(rows) > len(shown) else None
    return DeliveryPage(deliveries=list(map(_shown, shown)), next_before=next_before)


def last_attempts(database: Database) -> dict[str, Delivery]:
    """By webhook."""
    with database.read() as connection:
        ids = [webhook.id for webhook in webhooks.every(connection)]
        return {id: _shown(row) for id in ids if (row := deliveries.last_tried(connection, id))}


def send_test(database: Database, settings: Settings, actor: str, webhook_id: str) -> Delivery:
    """It is tried once, before this returns."""
    alert = Alert("test", "", f"{actor} sent a test. Alerts will arrive here.", "/webhooks", {})
    with database.write() as connection:
        now, webhook = records.clock(connection), stored(connection, webhook_id)
        store = catalog.store_settings(connection).name
        row = new_delivery(webhook, alert, now, store, settings.public_url)
        deliveries.add(connection, [row | sending(0, now)])
        delivery = _stored(connection, webhook_id, row["id"])
    attempt(database, settings.webhook_networks, webhook, delivery)
    with database.read() as connection:
        return _shown(_stored(connection, webhook_id, delivery.id))


def retry_delivery(database: Database, webhook_id: str, id: str) -> Delivery:
    """As soon as possible, under the same id."""
    with database.write() as connection:
        now, row = records.clock(connection), _stored(connection, webhook_id, id)
        due = {"state": "waiting", "next_at": now, "expires_at": now + RETRIED_FOR}
        if row.state in ("waiting", "failed") and (
            new := deliveries.update(connection, row, **due)
        ):
            return _shown(new)
    raise Conflict("this has been delivered, or is being sent", code="not_failed")


def _stored(connection: Connection, webhook_id: str, id: str) -> Any:
    stored(connection, webhook_id)
    if re.fullmatch(r"\w+", id) and (row := deliveries.get(connection, webhook_id, id)):
        return row
    raise NotFound(f"no delivery {id[:200]!r}", code="unknown_delivery")


def _shown(row: Any) -> Delivery:
    return Delivery(**{name: getattr(row, name) for name in Delivery.model_fields})
