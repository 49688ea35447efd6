"""What a blind review would show, for its owner to check before it begins."""

from collections import defaultdict
from datetime import UTC, datetime
from hashlib import sha256

from assign.audit.reservoirs.base import Json
from assign.services.fields import Model
from assign.services.reviews.blinding import ShownEvent, blinded, with_hiding_chosen
from assign.services.reviews.giveaway_fields import EVENTS_EXAMINED, Survey, Tell, Unit
from assign.services.reviews.reviews import ReviewSettings, count_known
from assign.services.samples.answers import Samples
from assign.services.samples.draws import NewDraw
from assign.services.samples.live_samples import read_samples
from assign.store.database import Database

EXAMPLES = 3
MAX_EXAMPLE_EVENTS = 50
MAX_FIELDS = 100
_VALUE_LENGTH = 80


class EventField(Model):
    path: str
    items: int
    """How many of the items examined have it. 0 may mean a misspelt entry in `hidden_fields`."""
    values: list[str]
    """A few, as JSON, cut short."""
    tells: Tell | None
    """It names the event's group, has values that mark one group, or is the user's id."""
    suggested: bool
    """It would be hidden if `hidden_fields` were null."""
    hidden: bool
    leaks: bool
    """It tells something, and reviewers would see it."""


class ReviewPreview(Model):
    items: int
    known_items: int
    """Those that an earlier draw has shown beside their group."""
    hidden_fields: list[str]
    hide_group_names: bool
    fields: list[EventField]
    """Those that tell something first. Of the rest, the commonest."""
    examples: list[list[ShownEvent]]
    """A few items' events, as a reviewer would get them. A long timeline is cut short."""


def samples_to_freeze(database: Database, key: str, new: NewDraw) -> Samples:
    live = read_samples(database, key, new.sampler, new, needs_counters=False)
    groups = {name: each.first(new.size or live.sampler.size) for name, each in live.groups.items()}
    return Samples(live.experiment, live.sampler, live.seed, groups)


def preview_review(
    database: Database,
    samples: Samples,
    settings: ReviewSettings,
    frozen_at: datetime | None = None,
) -> ReviewPreview:
    """`frozen_at` is for the samples of a draw."""
    units: defaultdict[Unit, list[Json]] = defaultdict(list)
    examined = []
    for group, sample in samples.groups.items():
        own = [(Unit(group, event.unit), event.item) for event in sample.events]
        examined += own[:EVENTS_EXAMINED]
        for unit, event in own:
            units[unit].append(event)
    survey = Survey(examined, samples.groups)
    chosen = with_hiding_chosen(settings, survey)
    applied = chosen if settings.blind else ReviewSettings(blind=False, show_ids=True)
    # An order that stays the same from one preview to the next, and tells no group.
    first = sorted(units, key=lambda unit: sha256(unit.key.encode()).digest())[:EXAMPLES]
    with database.read() as connection:
        examples = [
            blinded(connection, applied, samples.experiment, samples.groups, units[unit])
            for unit in first
        ]
        keys, time = [unit.key for unit in units], frozen_at or datetime.now(UTC)
        known = count_known(connection, samples.experiment, samples.sampler.kind, keys, time)
    return ReviewPreview(
        items=len(units),
        known_items=known,
        hidden_fields=chosen.hidden_fields or [],
        hide_group_names=bool(chosen.hide_group_names),
        fields=_fields(survey, chosen.hidden_fields or [], bool(chosen.hide_group_names)),
        examples=[events[:MAX_EXAMPLE_EVENTS] for events in examples],
    )


def _fields(survey: Survey, hidden: list[str], hide_group_names: bool) -> list[EventField]:
    suggested, found = survey.suggested(hide_group_names=hide_group_names), []
    for path in dict.fromkeys([*survey.fields, *hidden]):
        usage, tells = survey.fields[path], survey.tell(path)
        inside = [each.items for p, each in survey.fields.items() if p.startswith(f"{path}.")]
        is_hidden = any(f"{path}.".startswith(f"{each}.") for each in hidden)
        is_covered = hide_group_names and survey.is_covered_by_names(path)
        found.append(
            EventField(
                path=path,
                items=max([usage.items, *inside]),
                values=[value[:_VALUE_LENGTH] for value in sorted(usage.values)[:2]],
                tells=tells,
                suggested=path in suggested,
                hidden=is_hidden,
                leaks=bool(tells) and not is_hidden and not is_covered,
            )
        )
    found.sort(key=lambda field: (not field.tells, -field.items, field.path))
    return [field for n, field in enumerate(found) if n < MAX_FIELDS or field.path in hidden]
