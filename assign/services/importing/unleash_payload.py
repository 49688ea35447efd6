"""The parts of an Unleash client-features payload that bear on assignment."""

from typing import Annotated, Any

from pydantic import Field

from assign.services.importing.translation import Foreign


class Constraint(Foreign):
    context_name: str
    operator: str
    values: list[str] | None = None
    value: str | None = None
    inverted: bool = False
    case_insensitive: bool = False


class Segment(Foreign):
    constraints: list[Constraint]


class Payload(Foreign):
    type: str
    value: str


class VariantOverride(Foreign):
    context_name: str
    values: list[str]


class Variant(Foreign):
    name: str
    weight: Annotated[int, Field(ge=0)]
    payload: Payload | None = None
    stickiness: str | None = None
    overrides: list[VariantOverride] | None = None


class Strategy(Foreign):
    name: str
    parameters: dict[str, str] | None = None
    constraints: list[Constraint] | None = None
    segments: Annotated[list[int], Field(max_length=100)] | None = None
    variants: list[Variant] | None = None
    disabled: bool | None = None


class Flag(Foreign):
    enabled: bool
    description: str | None = None
    strategies: Annotated[list[Strategy], Field(max_length=100)] | None = None
    variants: list[Variant] | None = None
    dependencies: list[Any] | None = None
