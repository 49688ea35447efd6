"""Stores first exposures, mismatches and refusals, and keeps health's counts in step with them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from itertools import chain
from typing import Any, Literal, NamedTuple

from mmh3 import hash64
from msgspec import structs

from assign.audit.events.event import DAY_SECONDS, Event
from assign.engine.user_ids import user_id_text
from assign.errors import AssignError, Invalid
from assign.services.access.tokens import Token
from assign.services.config.records import Experiment
from assign.store.data import erasures, retention
from assign.store.database import Connection
from assign.store.health import counts, refusals
from assign.store.ingest import exposures

EXAMPLES_PER_CAUSE = 5

Source = Literal["event", "exposure"]

_IDENTITY = ("experiment", "id", "user_id", "group", "time")

MICROSECONDS = 1_000_000
EXAMPLES_PER_SENDER = 20

_DAY = DAY_SECONDS * MICROSECONDS

# For each group and config version, each user's earliest time in microseconds.
Sightings = dict[tuple[str, int | None], dict[str, int]]


class Refusal(NamedTuple):
    source: Source
    user_id: str | None
    error: AssignError


# For each experiment and phase, by a digest that a retry has too.
Refusals = dict[tuple[str, int], dict[int, Refusal]]


def find_refusals(
    source: Source,
    items: Sequence[object] | Mapping[int, object],
    errors: Mapping[int, AssignError],
    experiments: Mapping[str, Experiment],
) -> Refusals:
    """`items` are as sent, or already read. They count in the phase that is current."""
    found: Refusals = defaultdict(dict)
    for index, error in errors.items():
        item = items[index]
        fields = structs.asdict(item) if isinstance(item, Event) else item
        if not isinstance(fields, dict) or not isinstance(key := fields.get("experiment"), str):
            continue
        # `Checkout` is refused, and it is the owner of `checkout` who needs to know.
        if experiment := experiments.get(key) or experiments.get(key.strip().lower()):
            digest = hash64(ascii([source, *map(fields.get, _IDENTITY)]))[0]
            refusal = Refusal(source, _user_id(fields.get("user_id")), error)
            found[experiment.key, experiment.phase][digest] = refusal
    return found


def _save_refusals(
    connection: Connection, experiment: str, phase: int, found: dict[int, Refusal], sender: Token
) -> int:
    """How many are new. Hold the phase's lock, which an erasure waits for."""
    new, now = refusals.add_digests(connection, found), datetime.now(UTC)
    by_code = defaultdict(list)
    for digest, refusal in found.items():
        if digest in new:
            by_code[refusal.error.code].append(refusal)
    where = {"experiment": experiment, "phase": phase}
    for code, alike in by_code.items():
        cause = where | {"token_id": sender.id, "token_name": sender.name, "code": code}
        total = refusals.add_to_sender(connection, **cause, refused_reports=len(alike), last_at=now)
        shown = alike[: max(EXAMPLES_PER_CAUSE - (total - len(alike)), 0)]
        erased = erasures.among(connection, [each.user_id for each in shown if each.user_id])
        rows = [
            cause | {"source": source, "user_id": user, "message": str(error), "refused_at": now}
            for source, user, error in shown
            if user not in erased
        ]
        refusals.add_examples(connection, rows)
    return len(new)


def _user_id(value: object) -> str | None:
    try:
        return user_id_text(value)
    except Invalid:
        return None


class Mismatch(NamedTuple):
    event: Event
    expected: str | None


class Findings:
    """What one transaction adds to health, by experiment and phase."""

    def __init__(self) -> None:
        self.sightings: dict[tuple[str, int], Sightings] = defaultdict(lambda: defaultdict(dict))
        self.mismatches: dict[tuple[str, int], list[Mismatch]] = defaultdict(list)
        self.refusals: Refusals = {}

    def expose(
        self, experiment: str, phase: int, group: str, version: int | None, user: str, time: int
    ) -> None:
        times = self.sightings[experiment, phase][group, version]
        if time <= times.get(user, time):
            times[user] = time

    def save(self, connection: Connection, sender: Token | None = None) -> None:
        """Saving the same exposures again changes nothing."""
        for key in sorted(self.sightings.keys() | self.mismatches.keys() | self.refusals.keys()):
            before = counts.lock(connection, *key)
            if sender and key in self.refusals:
                refused = _save_refusals(connection, *key, self.refusals[key], sender)
                counts.update(connection, *key, refused_reports=before.refused_reports + refused)
            sightings, found = self.sightings[key], self.mismatches[key]
            pruned = _drop_removed(connection, before, sightings, found)
            new_users, several, days = _save_exposures(connection, *key, sightings, pruned)
            mismatches = (
                _save_mismatches(connection, *key, found, sender) if sender and found else 0
            )
            if before.is_final:
                late_users = before.late_users + new_users.total()
                counts.update(
                    connection,
                    *key,
                    late_users=late_users,
                    mismatches=before.mismatches + mismatches,
                )
                continue
            if days:
                counts.add_days(connection, *key, days)
            if new_users or mismatches:
                counts.update(
                    connection,
                    *key,
                    users=dict(Counter(before.users) + new_users),
                    users_in_several_groups=before.users_in_several_groups + several,
                    mismatches=before.mismatches + mismatches,
                )


def _drop_removed(
    connection: Connection, phase: Any, sightings: Sightings, mismatches: list[Mismatch]
) -> dict[str, set[str]]:
    """Takes out what must not come back. Gives each group's users whose exposure was pruned."""

    def users() -> Iterator[str]:
        return chain(*sightings.values(), (mismatch.event.user_id for mismatch in mismatches))

    erased, pruned = erasures.among(connection, users()), {}
    if phase.pruned_exposures and not phase.is_final:
        pruned = retention.pruned_among(connection, phase.experiment, phase.phase, users())
    for (group, _), times in sightings.items():
        for user in erased.union(pruned.get(group, ())):
            times.pop(user, None)
    mismatches[:] = [
        Mismatch(event, expected)
        for event, expected in mismatches
        if event.user_id not in erased
        and (event.id or event.user_id not in pruned.get(event.group or "", ()))
    ]
    return pruned


def _save_exposures(
    connection: Connection,
    experiment: str,
    phase: int,
    sightings: Sightings,
    pruned: dict[str, set[str]],
) -> tuple[Counter[str], int, Counter[tuple[str, int]]]:
    """The new users of each group, those newly in several, and the change by group and day."""
    new_users: Counter[str] = Counter()
    days: Counter[tuple[str, int]] = Counter()
    if not sightings:
        return new_users, 0, days
    known = exposures.known(connection, experiment, phase, set().union(*sightings.values()))
    for group, users in pruned.items():
        known.setdefault(group, {}).update(dict.fromkeys(users, 0))
    several_before = _in_several(known)
    for (group, version), times in sightings.items():
        stored = known.setdefault(group, {})
        firsts = {user: time for user, time in times.items() if time < stored.get(user, time + 1)}
        if firsts:
            # An earlier exposure can arrive later, and moves its user to the earlier day.
            bettered = [stored[user] // _DAY for user in firsts.keys() & stored.keys()]
            days.subtract((group, day) for day in bettered)
            for day, count in Counter([time // _DAY for time in firsts.values()]).items():
                days[group, day] += count
            new_users[group] += len(firsts) - len(bettered)
            stored |= firsts
            exposures.put(connection, experiment, phase, group, version, firsts)
    return new_users, _in_several(known) - several_before, days


def _in_several(users_by_group: dict[str, dict[str, int]]) -> int:
    seen: set[str] = set()
    again: set[str] = set()
    for users in users_by_group.values():
        again |= seen.intersection(users)
        seen.update(users)
    return len(again)


def _save_mismatches(
    connection: Connection, experiment: str, phase: int, found: list[Mismatch], sender: Token
) -> int:
    """How many are new. An exposure, which has no id, counts once for its user and group."""
    unnamed = {(m.event.user_id, m.event.group or ""): m for m in found if not m.event.id}
    new = [mismatch for mismatch in found if mismatch.event.id]
    if unnamed:
        added = counts.add_mismatched_users(connection, experiment, phase, unnamed)
        new += [mismatch for pair, mismatch in unnamed.items() if pair in added]
    if not new:
        return 0
    source = {
        "experiment": experiment,
        "phase": phase,
        "token_id": sender.id,
        "token_name": sender.name,
    }
    total = counts.add_to_sender(
        connection, **source, mismatches=len(new), last_at=datetime.now(UTC)
    )
    room = max(EXAMPLES_PER_SENDER - (total - len(new)), 0)
    counts.add_examples(connection, [source | _example(mismatch) for mismatch in new[:room]])
    return len(new)


def _example(mismatch: Mismatch) -> dict[str, object]:
    event = mismatch.event
    return {
        "user_id": event.user_id,
        "served": event.group,
        "expected": mismatch.expected,
        "time": datetime.fromtimestamp(event.time, UTC),
        "config_version": event.config_version,
        "event_id": event.id or None,
    }
