"""The JSON that the engine reads. `/v1/config` serves it, and docs/hashing.md specifies it.

A definition is self-contained: it carries the salts of its layer and holdout, so one experiment
can be decided, stored or sent to another process alone.
"""

from collections.abc import Mapping
from typing import Any, NotRequired

# The standard library's TypedDict cannot be described in OpenAPI before Python 3.12.
from typing_extensions import TypedDict

from assign.engine.ranges import Ranges

CONFIG_FORMAT = 1
NATIVE_SCHEME = "murmur3_x64_128"
IMPORTED_SCHEME = "imported"

Attributes = Mapping[str, Any]


class GroupDefinition(TypedDict):
    key: str
    payload: Any
    ranges: Ranges


class LayerDefinition(TypedDict):
    key: str
    salt: str
    ranges: Ranges


class HoldoutDefinition(TypedDict):
    key: str
    salt: str
    buckets: int


class OverrideDefinition(TypedDict):
    user_id: str
    group: str
    expires_at: str | None


class HashDefinition(TypedDict):
    function: str
    seed: str
    slots: int


class GateDefinition(TypedDict):
    name: str
    hash: HashDefinition
    slots: Ranges


class VariationDefinition(TypedDict):
    slots: tuple[int, int]
    buckets: tuple[int, int]


class SplitDefinition(TypedDict):
    hash: HashDefinition
    variations: list[VariationDefinition]


class OriginDefinition(TypedDict):
    """What an imported experiment keeps of another system. docs/moving-in.md specifies it."""

    id_attribute: str
    gates: list[GateDefinition]
    split: SplitDefinition | None


class Definition(TypedDict):
    key: str
    status: str
    winner: str | None
    start_at: str | None
    end_at: str | None
    overrides: list[OverrideDefinition]
    holdout: HoldoutDefinition | None
    targeting: list[dict[str, Any]]
    layer: LayerDefinition | None
    traffic_buckets: int
    groups: list[GroupDefinition]
    hash_scheme: str
    salt: str
    phase: int
    origin: NotRequired[OriginDefinition]
    unit: NotRequired[str]
    segments: NotRequired[list[str]]


class ConfigDocument(TypedDict):
    format: int
    store_id: str
    config_version: int
    experiments: list[Definition]


def is_over(definition: Definition) -> bool:
    """Code that asks for it can go."""
    return definition["status"] in ("stopped", "archived")
