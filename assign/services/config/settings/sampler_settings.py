"""An experiment's samplers. A sampler never changes, or its seed would not reproduce its sample."""

import secrets
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from assign.errors import Conflict, Invalid
from assign.services.fields import Key, Line, Model, Salt, Time, refuse_repeats

DEFAULT_HALF_LIFE_SECONDS = 3_600


class SamplerSettings(Model):
    key: Key
    kind: Literal["uniform", "weighted", "recent", "users"]
    size: Annotated[int, Field(strict=True, ge=1, le=10_000)] = 1_000
    event_names: Annotated[list[Line], Field(min_length=1, max_length=100)] | None = None
    """Only events with one of these names are sampled; every event, if null."""
    half_life_seconds: Annotated[int, Field(strict=True, ge=1, le=10**9)] | None = None
    """For `recent` only; an hour by default."""
    seed: Salt | None = None
    """Made by the store. It may be sent back unchanged."""
    created_at: Time | None = None
    """Set by the store. It may be sent back unchanged."""


class StoredSampler(SamplerSettings):
    seed: Salt
    created_at: Time


def default_samplers() -> list[SamplerSettings]:
    return [
        SamplerSettings(key="uniform", kind="uniform"),
        SamplerSettings(key="weighted", kind="weighted"),
    ]


def revise_samplers(
    active: Sequence[StoredSampler],
    retired: Sequence[StoredSampler],
    wanted: Sequence[SamplerSettings],
    now: datetime,
) -> tuple[list[StoredSampler], list[StoredSampler]]:
    """The active and the retired samplers. One that is left out retires, and keeps its sample."""
    refuse_repeats((sampler.key for sampler in wanted), "samplers[{}].key")
    existing = {sampler.key: sampler for sampler in active}
    revised = []
    for index, settings in enumerate(wanted):
        field = f"samplers[{index}]"
        if any(settings.key == sampler.key for sampler in retired):
            raise Conflict("belongs to a retired sampler; choose another", field=f"{field}.key")
        if settings.key in existing:
            revised.append(_unchanged(existing.pop(settings.key), settings, field))
        else:
            revised.append(_created(settings, now, field))
    return revised, [*retired, *existing.values()]


def _unchanged(sampler: StoredSampler, settings: SamplerSettings, field: str) -> StoredSampler:
    for name in sorted(settings.model_fields_set):
        if getattr(settings, name) != getattr(sampler, name):
            raise Invalid(
                "cannot change once the sampler exists; add a sampler with another key",
                field=f"{field}.{name}",
            )
    return sampler


def _created(settings: SamplerSettings, now: datetime, field: str) -> StoredSampler:
    if settings.seed:
        raise Invalid("is made by the store and cannot be chosen", field=f"{field}.seed")
    made = {"seed": secrets.token_hex(16), "created_at": now}
    if settings.kind == "recent":
        made["half_life_seconds"] = settings.half_life_seconds or DEFAULT_HALF_LIFE_SECONDS
    elif settings.half_life_seconds:
        raise Invalid("applies only to the kind `recent`", field=f"{field}.half_life_seconds")
    return StoredSampler.model_validate(dict(settings) | made)
