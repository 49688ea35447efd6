from assign.api.endpoints import Call, Router
from assign.services.access.roles import Permission
from assign.services.alerts import deliveries, webhooks
from assign.services.alerts.deliveries import Delivery, DeliveryPage, DeliveryQuery
from assign.services.alerts.webhooks import IssuedWebhook, NewWebhook, Webhook, WebhookSettings
from assign.services.fields import Model

route = Router("Webhooks")

_WEBHOOK = "/v1/webhooks/{webhook_id}"


class WebhookList(Model):
    webhooks: list[Webhook]


@route("GET /v1/webhooks", Permission.ADMINISTER)
def list_webhooks(call: Call) -> WebhookList:
    """Every webhook, without its secret or its URL's path."""
    return WebhookList(webhooks=webhooks.list_webhooks(call.database))


@route("POST /v1/webhooks", Permission.ADMINISTER, status=201)
def create_webhook(call: Call, body: NewWebhook) -> IssuedWebhook:
    """Send alerts to a URL from now on.

    Its secret appears only in this answer, which a retry with the same key gets too.
    """
    networks = call.worker.settings.webhook_networks
    return webhooks.create_webhook(call.database, call.actor, body, networks)


@route(f"GET {_WEBHOOK}", Permission.ADMINISTER)
def get_webhook(call: Call, webhook_id: str) -> Webhook:
    """One webhook."""
    return webhooks.get_webhook(call.database, webhook_id)


@route(f"PATCH {_WEBHOOK}", Permission.ADMINISTER)
def change_webhook(call: Call, webhook_id: str, body: WebhookSettings) -> Webhook:
    """Change a webhook's name, or the alerts that it is sent."""
    return webhooks.change_webhook(call.database, call.actor, webhook_id, body)


@route(f"DELETE {_WEBHOOK}", Permission.ADMINISTER)
def delete_webhook(call: Call, webhook_id: str) -> None:
    """Delete a webhook and its deliveries."""
    webhooks.delete_webhook(call.database, call.actor, webhook_id)


@route(f"POST {_WEBHOOK}/test", Permission.ADMINISTER)
def send_test(call: Call, webhook_id: str) -> Delivery:
    """Send a test, and say how the receiver answered."""
    return deliveries.send_test(call.database, call.worker.settings, call.actor, webhook_id)


@route(f"GET {_WEBHOOK}/deliveries", Permission.ADMINISTER)
def list_deliveries(call: Call, webhook_id: str, query: DeliveryQuery) -> DeliveryPage:
    """What a webhook was sent in the last 30 days, and what still waits."""
    return deliveries.list_deliveries(call.database, webhook_id, query)


@route(f"POST {_WEBHOOK}/deliveries/{{delivery_id}}/retry", Permission.ADMINISTER)
def retry_delivery(call: Call, webhook_id: str, delivery_id: str) -> Delivery:
    """Try a delivery that has failed or waits again now, under the same id."""
    return deliveries.retry_delivery(call.database, webhook_id, delivery_id)
