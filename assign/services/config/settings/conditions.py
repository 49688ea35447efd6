"""The shape of targeting conditions. The engine checks each value against its operator."""

from typing import Annotated, Any, NotRequired

from pydantic import ConfigDict, Discriminator, Field, Tag, with_config
from typing_extensions import TypedDict

from assign.engine.imported.operators import IMPORTED_OPERATORS
from assign.engine.targeting import OPERATORS


@with_config(ConfigDict(extra="forbid"))
class AttributeTest(TypedDict):
    attribute: Annotated[str, Field(min_length=1, max_length=200)]
    op: Annotated[str, Field(json_schema_extra={"enum": [*OPERATORS, *IMPORTED_OPERATORS]})]
    value: NotRequired[Any]


@with_config(ConfigDict(extra="forbid"))
class AnyOf(TypedDict):
    any: Annotated[list["Condition"], Field(min_length=1)]


@with_config(ConfigDict(extra="forbid"))
class AllOf(TypedDict):
    all: Annotated[list["Condition"], Field(min_length=1)]


def _shape(condition: object) -> str:
    keys = condition if isinstance(condition, dict) else {}
    return "<any>" if "any" in keys else "<all>" if "all" in keys else "<test>"


Condition = Annotated[
    Annotated[AttributeTest, Tag("<test>")]
    | Annotated[AnyOf, Tag("<any>")]
    | Annotated[AllOf, Tag("<all>")],
    Discriminator(_shape),
]
