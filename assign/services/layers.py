"""Layers, which keep their experiments' users apart."""

from assign.engine import ranges
from assign.engine.hashing import BUCKETS_PER_PERCENT
from assign.engine.ranges import Ranges
from assign.services import catalog
from assign.services.fields import Count, Key, Model, Prose
from assign.services.records import Experiment, Layer
from assign.services.transaction import config_transaction, new_salt
from assign.store.database import Connection, Database


class NewLayer(Model):
    key: Key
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
        layer = Layer(key=new.key, description=new.description, salt=new_salt(), **stamps)
        return _with_map(transaction.connection, transaction.add(layer))


def change_layer(database: Database, actor: str, key: str, change: LayerChange) -> LayerMap:
    with config_transaction(database, actor, change.reason) as transaction:
        before = transaction.at_revision(Layer, key, change.revision)
        after = before.model_copy(update={"description": change.description})
        return _with_map(transaction.connection, transaction.replace(before, after))


def _with_map(connection: Connection, layer: Layer) -> LayerMap:
    members = [
        LayerMember(key=member.key, status=member.status, ranges=member.layer_share.ranges)
        for member in catalog.every(connection, Experiment, layer=layer.key)
        if member.layer_share
    ]
    free = ranges.complement([pair for member in members for pair in member.ranges])
    return LayerMap(
        **dict(layer),
        experiments=members,
        free_ranges=free,
        percent_free=ranges.size(free) / BUCKETS_PER_PERCENT,
    )
