"""What product services report. Both calls answer only after the commit."""

from typing import Annotated, Any

import msgspec
from pydantic import ConfigDict, Field

from assign.api.endpoints import MAX_BATCH_BODY_BYTES, Call, Router
from assign.audit.events.event import MAX_BATCH, SentEvent
from assign.errors import Conflict
from assign.services.access.roles import Permission
from assign.services.fields import Count, Line, Model, Time, UserId
from assign.services.ingest.batches import Receipt, batch_items
from assign.services.ingest.events import ingest_body
from assign.services.ingest.exposures import report_exposures

route = Router("Events and exposures")

[_EVENT_SCHEMA] = msgspec.json.schema(SentEvent)["$defs"].values()


# These models are for the OpenAPI document. Items are read one by one, by `read_event`.
class NewEvent(Model):
    model_config = ConfigDict(
        json_schema_extra=_EVENT_SCHEMA | {"title": "NewEvent", "description": ""}
    )


class EventBatch(Model):
    events: Annotated[list[NewEvent], Field(max_length=MAX_BATCH)]


class NewExposure(Model):
    experiment: Line | None = None
    """Required, unless `holdout` is given."""
    holdout: Line | None = None
    """For a member of a holdout, whose `group` is `held_out` or `included`."""
    user_id: UserId
    group: Line
    time: Time
    config_version: Count | None = None
    attributes: dict[str, Any] | None = None
    """Only the experiment's unit and its segments are kept."""


class ExposureBatch(Model):
    exposures: Annotated[list[NewExposure], Field(max_length=MAX_BATCH)]


@route(
    "POST /v1/events",
    Permission.DECIDE,
    max_body_bytes=MAX_BATCH_BODY_BYTES,
    body=EventBatch,
    resumable=True,
)
def send_events(call: Call) -> Receipt:
    """Send events to be sampled.

    A bad event is rejected by its index, and the others are kept. Sending a batch again is safe.
    """
    _refuse_other_store(call)
    call.database.refuse_if_down()
    receipt = ingest_body(call.worker, call.token, call.raw_body)
    call.worker.counters.ingested("event", receipt.accepted, len(receipt.rejected))
    return receipt


@route(
    "POST /v1/exposures", Permission.DECIDE, max_body_bytes=MAX_BATCH_BODY_BYTES, body=ExposureBatch
)
def send_exposures(call: Call) -> Receipt:
    """Report which groups users were served.

    Each is checked against the central salt. Sending one again is safe.
    """
    _refuse_other_store(call)
    call.database.refuse_if_down()
    receipt = report_exposures(call.worker, call.token, batch_items(call.raw_body, "exposures"))
    call.worker.counters.ingested("exposure", receipt.accepted, len(receipt.rejected))
    return receipt


def _refuse_other_store(call: Call) -> None:
    """The SDK names the store of its config in `Assign-Store`. Other senders need not."""
    meant, (actual, _) = call.headers.get("assign-store"), call.worker.config.current.identity
    if meant and meant != actual:
        raise Conflict(
            f"these records were made for store {meant[:64]!r}, and this is store {actual!r}",
            code="other_store",
        )
