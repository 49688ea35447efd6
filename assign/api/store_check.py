"""Keeps records that were decided with one store's salts out of every other store."""

from assign.api.endpoints import Call
from assign.errors import Conflict


def refuse_other_store(call: Call) -> None:
    """The SDK names the store of its config in `Assign-Store`. Other senders need not."""
    meant, (actual, _) = call.headers.get("assign-store"), call.worker.config.current.identity
    if meant and meant != actual:
        raise Conflict(
            f"these records were made for store {meant[:64]!r}, and this is store {actual!r}",
            code="other_store",
        )
