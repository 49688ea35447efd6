"""What one user was due to get over time, and why a store may hold no exposure of theirs."""

from collections.abc import Collection, Iterable, Iterator
from datetime import UTC, date, datetime
from itertools import groupby, pairwise
from typing import NamedTuple

from assign.audit.events.event import MICROSECONDS
from assign.audit.events.manifest import day_date
from assign.audit.events.redaction import pseudonym
from assign.engine import Attributes, Reason, compile_experiment
from assign.engine.units import USER_ID, unit_of
from assign.services.config import catalog
from assign.services.config.history import differences
from assign.services.config.records import Experiment
from assign.store.config import history, records
from assign.store.config.records import Document
from assign.store.data import erasures, retention
from assign.store.database import Database
from assign.store.ingest import links


class Spell(NamedTuple):
    """The decision from `since` until the next spell."""

    since: datetime
    group: str | None
    reason: Reason
    phase: int
    actor: str | None
    """Who made the change that began it. None if a schedule or an override's expiry did."""
    fields: list[str]
    """The settings that this change touched."""


class UserPast(NamedTuple):
    spells: dict[str, list[Spell]]
    """By experiment, oldest first."""
    erased_at: datetime | None
    pruned_before: date | None
    """Retention has deleted everyone's exposures of earlier days."""


def find_units(
    database: Database, units: Collection[str], id: str, attributes: Attributes, at: datetime | None
) -> dict[str, str]:
    """For each of these units that `attributes` lack, the one that the user was last seen with."""
    until = (at or datetime.now(UTC)).timestamp() * MICROSECONDS
    found = {}
    with database.read() as connection:
        for unit in units:
            if unit_of(unit, id, attributes) is None:
                seen = links.of_users(connection, unit, [id]).get(id, [])
                if earlier := [link for link in seen if link.time <= until] or seen[:1]:
                    found[unit] = earlier[-1].unit_id
    return found


def read_user_past(
    database: Database, keys: Collection[str], user_id: str, attributes: Attributes
) -> UserPast:
    with database.read() as connection:
        erasure = erasures.get(connection, pseudonym(records.state(connection).store_id, user_id))
        first_day = retention.first_day(connection, "exposures")
        revisions = [
            _for_user(each, user_id, attributes) for each in history.revisions(connection, keys)
        ]
    spells = {}
    for key, own in groupby(revisions, lambda revision: revision.key):
        moments = _moments(own, user_id, attributes)
        runs = groupby(moments, lambda spell: (spell.group, spell.reason, spell.phase))
        spells[key] = [next(run) for _, run in runs]
    erased_at = erasure["requested_at"] if erasure else None
    return UserPast(spells, erased_at, day_date(first_day) if first_day else None)


def _for_user(revision: history.Revision, user_id: str, attributes: Attributes) -> history.Revision:
    ids = user_id, unit_of(str(revision.document.get("unit", USER_ID)), user_id, attributes)
    own = [each for each in revision.document.get("overrides", []) if each.get("user_id") in ids]
    return revision._replace(document=revision.document | {"overrides": own})


def _moments(
    revisions: Iterable[history.Revision], user_id: str, attributes: Attributes
) -> Iterator[Spell]:
    """The decision at each moment at which it can change."""
    last: Document | None = None
    for revision, following in pairwise([*revisions, None]):
        assert revision is not None
        experiment = catalog.parse(Experiment, revision.key, revision.document)
        if isinstance(experiment, catalog.Unreadable):
            phase = last["phases"][-1]["number"] if last else 1
            yield Spell(revision.time, None, Reason.UNSUPPORTED, phase, revision.actor, [])
            continue
        decide = compile_experiment(experiment.definition(), revision.config_version).decide
        end = following.time if following else datetime.now(UTC)
        expiries = (override.expires_at for override in experiment.overrides)
        planned = filter(None, (experiment.start_at, experiment.end_at, *expiries))
        fields = [each.field for each in differences(last, revision.document)] if last else []
        for time in [revision.time, *sorted(t for t in planned if revision.time < t < end)]:
            decision = decide(user_id, attributes, time.timestamp())
            cause = (revision.actor, fields) if time == revision.time else (None, [])
            yield Spell(time, decision.group, decision.reason, experiment.phase, *cause)
        last = revision.document
