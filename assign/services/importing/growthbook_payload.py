"""The parts of a GrowthBook SDK payload that bear on assignment."""

from typing import Annotated, Any, Literal

from pydantic import Field

from assign.services.importing.translation import Foreign

# JSON has no tuples, so these two take a list.
Span = Annotated[tuple[float, float], Field(strict=False)]
Namespace = Annotated[tuple[str, float, float], Field(strict=False)]


class Filter(Foreign):
    seed: str = ""
    ranges: Annotated[list[Span], Field(max_length=1_000)]
    attribute: str = "id"
    hash_version: Literal[1, 2] = 2


class VariationMeta(Foreign):
    key: str | None = None
    name: str | None = None
    passthrough: bool | None = None


class Rule(Foreign):
    condition: dict[str, Any] | None = None
    parent_conditions: list[Any] | None = None
    filters: Annotated[list[Filter], Field(max_length=100)] | None = None
    coverage: float | None = None
    force: Any = None
    range: Span | None = None

    variations: list[Any] | None = None
    key: str | None = None
    name: str | None = None
    seed: str | None = None
    hash_version: Literal[1, 2] | None = None
    hash_attribute: str | None = None
    weights: list[float] | None = None
    ranges: list[Span] | None = None
    namespace: Namespace | None = None
    meta: list[VariationMeta] | None = None
    contextual_bandit_ref: str | None = None
    contextual_variations: list[Any] | None = None
    disable_sticky_bucketing: bool | None = None
    fallback_attribute: str | None = None
    bucket_version: int | None = None
    min_bucket_version: int | None = None

    @property
    def is_force(self) -> bool:
        return "force" in self.model_fields_set

    @property
    def is_experiment(self) -> bool:
        varies = self.variations is not None or self.contextual_variations is not None
        return varies and not self.is_force

    @property
    def is_hashed(self) -> bool:
        """Of a force rule: whether it applies to only a share of users."""
        return bool(self.filters or self.range) or self.coverage not in (None, 1)


class Feature(Foreign):
    default_value: Any = None
    rules: list[Rule] | None = None
