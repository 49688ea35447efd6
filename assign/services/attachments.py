"""What ties experiments to their layers and holdouts."""

from collections.abc import Mapping
from typing import Any

from assign.engine import ranges
from assign.engine.allocation import resize_in_layer
from assign.engine.hashing import percent_to_buckets
from assign.engine.ranges import Ranges
from assign.errors import Conflict, Invalid
from assign.services import catalog
from assign.services.catalog import RecordT
from assign.services.records import Experiment, Holdout, HoldoutShare, Layer, LayerShare
from assign.services.transaction import config_transaction
from assign.store.database import Connection, Database


def attached(
    connection: Connection, experiment: Experiment, unsaved: Mapping[str, Experiment] | None = None
) -> Experiment:
    """With its buckets in its layer, and its holdout's current size.

    `unsaved` holds other experiments that change in the same transaction.
    """
    update: dict[str, Any] = {"layer_share": None, "holdout_share": None}
    if experiment.layer:
        layer = _referenced(connection, Layer, experiment.layer)
        members = {e.key: e for e in catalog.every(connection, Experiment, layer=layer.key)}
        members.update(unsaved or {})
        members.pop(experiment.key, None)
        taken = [pair for other in members.values() for pair in _kept(other, layer)]
        owned = _kept(experiment, layer)
        if not ranges.are_disjoint(owned + taken):
            raise Conflict(f"its buckets overlap others in layer {layer.key!r}", field="layer")
        grown = resize_in_layer(owned, taken, _wanted(experiment))
        update["layer_share"] = LayerShare(salt=layer.salt, ranges=grown)
    if experiment.holdout:
        holdout = _referenced(connection, Holdout, experiment.holdout)
        update["holdout_share"] = HoldoutShare(salt=holdout.salt, traffic=holdout.traffic)
    return experiment.model_copy(update=update)


def delete_unused(
    database: Database, actor: str, kind: type[Layer] | type[Holdout], key: str
) -> None:
    with config_transaction(database, actor) as transaction:
        record = catalog.get(transaction.connection, kind, key)
        if members := catalog.every(transaction.connection, Experiment, **{kind.kind: key}):
            names = ", ".join(experiment.key for experiment in members)
            raise Conflict(f"{kind.kind} {key!r} is used by {names}", code="in_use")
        transaction.remove(record)


def _wanted(experiment: Experiment) -> int:
    return 0 if experiment.status == "archived" else percent_to_buckets(experiment.traffic)


def _kept(experiment: Experiment, layer: Layer) -> Ranges:
    share = experiment.layer_share
    if experiment.layer != layer.key or not share or share.salt != layer.salt:
        return []
    return ranges.take(share.ranges, _wanted(experiment))


def _referenced(connection: Connection, kind: type[RecordT], key: str) -> RecordT:
    record = catalog.find(connection, kind, key)
    if record is None:
        raise Invalid(f"no {kind.kind} {key!r}; create it first", field=kind.kind)
    return record
