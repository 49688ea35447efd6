"""Layers, which keep their experiments' users apart."""

from collections.abc import Iterable
from functools import reduce

from assign.engine import ranges
from assign.engine.hashing import BUCKETS, BUCKETS_PER_PERCENT
from assign.engine.ranges import Ranges
from assign.services.config import catalog
from assign.services.config.attachments import layer_ranges, shared_unit
from assign.services.config.records import Experiment, Layer
from assign.services.config.transaction import config_transaction, new_salt
from assign.services.fields import Count, Key, Model, Prose, Unit
from assign.store.database import Connection, Database


class NewLayer(Model):
    key: Key
    unit: Unit | None = None
    """The unit that its experiments must have. If null, they need only agree on one."""
    description: Prose = ""
    reason: Prose = ""


class LayerChange(Model):
    revision: Count
    description: Prose
    reason: Prose = ""


class LayerMember(Model):
    key: str
    status: str
    ranges: Ranges


class LayerMap(Layer):
    experiments: list[LayerMember]
    free_ranges: Ranges
    percent_free: float


def get_layer(database: Database, key: str) -> LayerMap:
    with database.read() as connection:
        return _with_map(connection, catalog.get(connection, Layer, key))


def list_layers(database: Database) -> list[LayerMap]:
    with database.read() as connection:
        return [_with_map(connection, layer) for layer in catalog.every(connection, Layer)]


def create_layer(database: Database, actor: str, new: NewLayer) -> LayerMap:
    with config_transaction(database, actor, new.reason) as transaction:
        stamps = transaction.stamps()
        layer = Layer(**new.model_dump(exclude={"reason"}), salt=new_salt(), **stamps)
        return _with_map(transaction.connection, transaction.add(layer))


def change_layer(database: Database, actor: str, key: str, change: LayerChange) -> LayerMap:
    with config_transaction(database, actor, change.reason) as transaction:
        before = transaction.at_revision(Layer, key, change.revision)
        after = before.model_copy(update={"description": change.description})
        return _with_map(transaction.connection, transaction.replace(before, after))


def free_ranges(members: Iterable[Experiment | catalog.Unreadable]) -> Ranges:
    return reduce(ranges.difference, map(layer_ranges, members), [(0, BUCKETS)])


def _with_map(connection: Connection, layer: Layer) -> LayerMap:
    stored = catalog.all_stored(connection, Experiment, layer=layer.key)
    members = [
        LayerMember(
            key=member.key,
            status=member.status if isinstance(member, Experiment) else "unreadable",
            ranges=layer_ranges(member),
        )
        for member in stored
    ]
    free = free_ranges(stored)
    return LayerMap(
        **dict(layer) | {"unit": shared_unit(layer, stored)},
        experiments=members,
        free_ranges=free,
        percent_free=ranges.size(free) / BUCKETS_PER_PERCENT,
    )
