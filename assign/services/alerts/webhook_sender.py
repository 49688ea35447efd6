"""Sending what is due. Each webhook has a thread of its own, and none waits in a transaction."""

import threading
from datetime import UTC, datetime, timedelta
from typing import Any

import standardwebhooks
import structlog

from assign.errors import NotFound, Unavailable
from assign.services.alerts.webhook_http import TIMEOUT_SECONDS, Networks, post
from assign.services.alerts.webhooks import stored
from assign.services.periodic import PeriodicTask
from assign.store.alerts import deliveries
from assign.store.config import records
from assign.store.database import Database

CHECK_SECONDS = 2
# After this long, whoever was sending has died, and another worker tries again.
LEASE = timedelta(seconds=2 * TIMEOUT_SECONDS)
# After the first failure, the second, and so on. The last goes on until the delivery expires.
RETRY_SECONDS = (2, 5, 10, 15, 30, 60, 120, 300, 600, 1_800)
# After a failure, so that a receiver in trouble gets no burst.
REST_SECONDS = 1
_GONE = 410

log = structlog.get_logger()


class Sender:
    def __init__(self, database: Database, networks: Networks) -> None:
        self._database = database
        self._networks = networks
        self._threads: dict[str, threading.Thread] = {}
        self.task = PeriodicTask("webhooks", CHECK_SECONDS, self._start_threads, stop_seconds=0.5)

    def send_due(self, webhook_id: str) -> None:
        """One at a time, so that a channel reads in order."""
        try:
            while not self.task.stopping.is_set() and (claimed := self._claim(webhook_id)):
                if attempt(self._database, self._networks, *claimed):
                    self.task.stopping.wait(REST_SECONDS)
        except (NotFound, Unavailable) as error:  # It was deleted, or the lease will run out.
            log.warning("webhook_interrupted", webhook=webhook_id, error=str(error))

    def _start_threads(self) -> None:
        with self._database.read() as connection:
            due = deliveries.webhooks_due(connection, records.clock(connection))
        self._threads = {id: thread for id, thread in self._threads.items() if thread.is_alive()}
        for id in due - self._threads.keys():
            thread = threading.Thread(target=self.send_due, args=[id], name="webhook", daemon=True)
            self._threads[id] = thread
            thread.start()

    def _claim(self, webhook_id: str) -> tuple[Any, Any] | None:
        with self._database.write() as connection:
            now, webhook = records.clock(connection), stored(connection, webhook_id)
            while row := deliveries.first_due(connection, webhook_id, now):
                if row.expires_at > now:
                    claimed = deliveries.update(connection, row, **sending(row.attempts, now))
                    return claimed and (webhook, claimed)
                problem = row.problem or "it expired while no server was running"
                deliveries.update(connection, row, state="failed", next_at=None, problem=problem)
        return None


def sending(attempts: int, now: datetime) -> dict[str, Any]:
    """The columns of a delivery whose next attempt begins."""
    return {"state": "sending", "attempts": attempts + 1, "next_at": now + LEASE}


def attempt(database: Database, networks: Networks, webhook: Any, delivery: Any) -> str | None:
    """Of a delivery that the caller has claimed. Gives the problem, if there was one."""
    sent_at = datetime.now(UTC)
    signature = standardwebhooks.Webhook(webhook.secret).sign(delivery.id, sent_at, delivery.body)
    headers = {
        "content-type": "application/json",
        "user-agent": "assign",
        "webhook-id": delivery.id,
        "webhook-timestamp": str(int(sent_at.timestamp())),
        "webhook-signature": signature,
    }
    status, problem, asked = post(webhook.url, delivery.body.encode(), headers, networks)
    wait = RETRY_SECONDS[min(delivery.attempts, len(RETRY_SECONDS)) - 1]
    wait = min(max(wait, asked), RETRY_SECONDS[-1])
    with database.write() as connection:
        now = records.clock(connection)
        next_at = now + timedelta(seconds=wait)
        goes_on = status != _GONE and delivery.type != "test" and next_at < delivery.expires_at
        state = "delivered" if not problem else "waiting" if goes_on else "failed"
        deliveries.update(
            connection,
            delivery,
            state=state,
            next_at=next_at if state == "waiting" else None,
            tried_at=now,
            status=status,
            problem=problem,
        )
    if problem:
        log.warning("webhook_failed", webhook=webhook.id, delivery=delivery.id, problem=problem)
    return problem
