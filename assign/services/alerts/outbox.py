"""Turning alerts into deliveries, once for each cause.

A cause and its deliveries are saved in one transaction. So whichever replica finds it, and
whichever is killed, each webhook has exactly one delivery for it. A cause is saved even with no
webhook to tell, so that a later one is not sent all that is old news.
"""

import secrets
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from assign.services.alerts.messages import Alert, body
from assign.services.config import catalog
from assign.store.alerts import causes, deliveries, webhooks
from assign.store.config import records
from assign.store.database import Connection

RETRIED_FOR = timedelta(hours=24)


def announce(
    connection: Connection,
    public_url: str | None,
    alerts: Sequence[Alert],
    consequences: Sequence[Alert] = (),
) -> None:
    """`alerts` already tell of their `consequences`. So a webhook is sent the first of those that
    it wants, and only if it is sent nothing else."""
    now, store = records.clock(connection), catalog.store_settings(connection).name
    new = causes.add(connection, {each.cause for each in (*alerts, *consequences)}, now)

    def wanted(webhook: Any, offered: Sequence[Alert]) -> list[Alert]:
        return [
            alert
            for alert in offered
            if alert.cause in new
            and (webhook.events is None or alert.type in webhook.events)
            and (alert.time is None or alert.time >= webhook.created_at)
        ]

    rows = [
        new_delivery(webhook, alert, now, store, public_url)
        for webhook in webhooks.every(connection)
        for alert in wanted(webhook, alerts) or wanted(webhook, consequences)[:1]
    ]
    deliveries.add(connection, rows)


def new_delivery(
    webhook: Any, alert: Alert, now: datetime, store: str, public_url: str | None
) -> dict[str, Any]:
    return {
        "id": f"msg_{secrets.token_hex(12)}",
        "webhook_id": webhook.id,
        "type": alert.type,
        "text": alert.text,
        "body": body(webhook.format, alert, now, store, public_url),
        "created_at": now,
        "state": "waiting",
        "attempts": 0,
        "next_at": now,
        "expires_at": now + RETRIED_FOR,
    }
