"""Stores first exposures and mismatches, and keeps the counters of health in step with them."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import chain
from typing import Any, NamedTuple

from assign.audit.events import DAY_SECONDS, Event
from assign.services.audit.refused import Refusals, save_refusals
from assign.services.tokens import Token
from assign.store import erasures, retention
from assign.store.audit import exposures, health
from assign.store.database import Connection

MICROSECONDS = 1_000_000
EXAMPLES_PER_SENDER = 20

_DAY = DAY_SECONDS * MICROSECONDS

# For each group and config version, each user's earliest time in microseconds.
Sightings = dict[tuple[str, int | None], dict[str, int]]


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
            before = health.lock(connection, *key)
            if sender and key in self.refusals:
                refused = save_refusals(connection, *key, self.refusals[key], sender)
                health.update(connection, *key, refused_reports=before.refused_reports + refused)
            sightings, found = self.sightings[key], self.mismatches[key]
            pruned = _drop_removed(connection, before, sightings, found)
            new_users, several, days = _save_exposures(connection, *key, sightings, pruned)
            mismatches = (
                _save_mismatches(connection, *key, found, sender) if sender and found else 0
            )
            if before.is_final:
                late_users = before.late_users + new_users.total()
                health.update(
                    connection,
                    *key,
                    late_users=late_users,
                    mismatches=before.mismatches + mismatches,
                )
                continue
            if days:
                health.add_days(connection, *key, days)
            if new_users or mismatches:
                health.update(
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
        added = health.add_mismatched_users(connection, experiment, phase, unnamed)
        new += [mismatch for pair, mismatch in unnamed.items() if pair in added]
    if not new:
        return 0
    source = {
        "experiment": experiment,
        "phase": phase,
        "token_id": sender.id,
        "token_name": sender.name,
    }
    total = health.add_to_sender(
        connection, **source, mismatches=len(new), last_at=datetime.now(UTC)
    )
    room = max(EXAMPLES_PER_SENDER - (total - len(new)), 0)
    health.add_examples(connection, [source | _example(mismatch) for mismatch in new[:room]])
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
