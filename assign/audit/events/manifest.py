"""A draw's manifest: all that is needed, beside the raw log, to redo the sample."""

import json
import math
from collections.abc import Mapping
from datetime import date, timedelta
from typing import Annotated, Any, NotRequired, Self, cast

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from assign.audit.events.abridging import Shared, restored
from assign.audit.events.attribution import Link
from assign.audit.events.event import content_digest, digest, read_time
from assign.audit.events.legacy import LegacyRule
from assign.audit.events.sampler_scope import SamplerScope
from assign.audit.events.timeline import Period, Timeline
from assign.audit.reservoirs.base import Json
from assign.errors import Invalid, Malformed
from assign.stats.sample import Sample

FORMAT = 3
# In these, every event goes by the rule of 0.1.0. The second adds `shared` to periods.
_LEGACY_FORMATS = (1, 2)
_EPOCH = date(1970, 1, 1)


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)


class AbridgedPeriod(Period):
    shared: NotRequired[Shared]
    """The items that `definition` leaves out, as the period before has them."""


class DrawnGroup(_Part):
    received: int
    threshold: float | None
    """The first rank left out, or null if the sample holds every eligible event."""
    event_ids: list[str]
    """In rank order."""
    event_digests: list[str]
    """Of each event's content, in the same order."""
    capped_users: list[str]
    erased: int = 0
    """How many more events, or users, ranked in the sample and have been erased."""
    total: float | None = None
    """Of the values of the events that were received, where it is known."""
    valued: int | None = None
    """How many of them had a value, where that is known."""
    zeros: int | None = None
    """How many had the value 0."""
    has_repeats: bool | None = None
    """If true, these counts and the total are estimates: events came again after their hold."""

    @classmethod
    def of(cls, sample: Sample[Json]) -> Self:
        return cls(
            received=sample.received,
            threshold=sample.threshold,
            event_ids=[event.id for event in sample.events],
            event_digests=[content_digest(event.item) for event in sample.events],
            capped_users=sample.capped_users,
            erased=sample.erased,
            total=sample.total,
            valued=sample.valued,
            zeros=sample.zeros,
            has_repeats=sample.has_repeats or None,
        )

    @model_validator(mode="after")
    def _paired(self) -> Self:
        if len(self.event_ids) != len(self.event_digests):
            raise ValueError("every event needs one id and one digest")
        return self


class RefusedEvent(_Part):
    id: str
    user_id: str
    digest: str
    code: str


class Manifest(_Part):
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    format: int
    id: str
    store_id: str
    experiment: str
    sampler: SamplerScope
    seed: str
    size: Annotated[int, Field(ge=1)]
    first: Annotated[date | None, Field(alias="from")]
    last: Annotated[date | None, Field(alias="to")]
    phase: int | None = None
    """Null for every phase."""
    phases: list[int] | None = None
    """Those in which the sampler had events on these days."""
    frozen_at: str
    newest_event: str | None
    """The latest time of any event that had arrived. Later ones are no part of the draw."""
    exposures_cursor: int | None = None
    """Exposures with a later cursor are no part of the draw."""
    legacy_until: str | None = None
    """Events dated up to here go by the rule of 0.1.0, under which the store took them in."""
    links: dict[str, list[Link]] | None = None
    """For the users whose links a log and an export may not show in full, all that they have."""
    links_from: str | None = None
    """Earlier events link no user to a unit, except as `links` says."""
    config: Annotated[list[AbridgedPeriod], Field(min_length=1)]
    groups: dict[str, DrawnGroup]
    refused: list[RefusedEvent]
    """Events that would rank in the sample, but were refused when they were sent."""
    erased_users: list[str] = Field(default_factory=list)
    """The pseudonyms of the erased users who bear on this draw. Replay skips their events."""
    checksum: str = ""
    """Of everything else. The server logs it at the freeze, and when an erasure changes it."""

    @property
    def erased(self) -> int:
        return sum(group.erased for group in self.groups.values())

    def timeline(self) -> Timeline:
        if self.format in _LEGACY_FORMATS:
            return timeline_of(self.config, math.inf)
        return timeline_of(self.config, read_time(self.legacy_until) if self.legacy_until else -1)

    def sealed(self) -> Self:
        return self.model_copy(update={"checksum": _checksum(self.model_dump(mode="json"))})


def timeline_of(config: list[AbridgedPeriod], legacy_until: float) -> Timeline:
    periods: list[Period] = []
    for period in config:
        try:
            last: Mapping[str, Any] = periods[-1]["definition"] if "shared" in period else {}
            whole = restored(last, period["definition"], period.get("shared", {}))
        except (LookupError, TypeError, ValueError):
            raise Invalid("a revision shares what the one before it does not have") from None
        periods.append(cast(Period, {**period, "definition": whole}))
    return Timeline(periods, legacy_until)


def day_numbers(first: date | None, last: date | None) -> range:
    """The UTC days from `first` to `last` inclusive, counted from 1970."""
    return range(((first or date.min) - _EPOCH).days, ((last or date.max) - _EPOCH).days + 1)


def day_date(number: int) -> date:
    return _EPOCH + timedelta(number)


def read_manifest(data: bytes) -> tuple[Manifest, bool]:
    """The manifest, and whether it still matches its checksum."""
    try:
        document = json.loads(data)
        if not isinstance(document, dict) or "format" not in document:
            raise Malformed("not a manifest; save the answer of GET /v1/draws/{id}")
        if document["format"] not in (*_LEGACY_FORMATS, FORMAT):
            raise Malformed(f"manifest format {document['format']!r} needs a newer release")
        manifest = Manifest.model_validate(document)
        # These refuse unreadable times before any log is opened.
        read_time(manifest.links_from or manifest.frozen_at)
        if (timeline := manifest.timeline()).legacy_until >= 0:
            LegacyRule(timeline)
        return manifest, manifest.checksum == _checksum(document)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise Malformed(f"the manifest is damaged at {place}: {first['msg']}") from None
    except Invalid as error:
        raise Malformed(f"the manifest is damaged: {error}") from None
    except (ValueError, RecursionError) as error:
        raise Malformed(f"not a manifest, which is a JSON file: {error}") from None


def _checksum(document: dict[str, Any]) -> str:
    return digest(document | {"checksum": None})
