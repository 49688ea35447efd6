from assign.api.endpoints import Call, Router
from assign.services.access.roles import Permission
from assign.services.config import layers
from assign.services.config.attachments import delete_unused
from assign.services.config.catalog import Unreadable, list_unreadable
from assign.services.config.layers import LayerChange, LayerMap, NewLayer
from assign.services.config.records import Layer
from assign.services.fields import Model

route = Router("Layers")


class LayerList(Model):
    layers: list[LayerMap]
    unreadable: list[Unreadable]


@route("GET /v1/layers", Permission.READ)
def list_layers(call: Call) -> LayerList:
    """Every layer, with its used and free buckets."""
    return LayerList(
        layers=layers.list_layers(call.database), unreadable=list_unreadable(call.database, Layer)
    )


@route("POST /v1/layers", Permission.EDIT, status=201)
def create_layer(call: Call, body: NewLayer) -> LayerMap:
    """Create a layer."""
    return layers.create_layer(call.database, call.actor, body)


@route("GET /v1/layers/{key}", Permission.READ)
def get_layer(call: Call, key: str) -> LayerMap:
    """One layer."""
    return layers.get_layer(call.database, key)


@route("PATCH /v1/layers/{key}", Permission.EDIT)
def change_layer(call: Call, key: str, body: LayerChange) -> LayerMap:
    """Change a layer's description."""
    return layers.change_layer(call.database, call.actor, key, body)


@route("DELETE /v1/layers/{key}", Permission.EDIT, status=204)
def delete_layer(call: Call, key: str) -> None:
    """Delete a layer that no experiment uses."""
    delete_unused(call.database, call.actor, Layer, key)
