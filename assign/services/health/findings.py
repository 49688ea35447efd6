"""Stores mismatches and refusals, and keeps health's counts in step with them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from mmh3 import hash64
from msgspec import structs

from assign.audit.events.event import Event
from assign.engine.units import USER_ID
from assign.engine.user_ids import user_id_text
from assign.errors import AssignError, Invalid
from assign.services.access.tokens import Token
from assign.services.config.records import Experiment
from assign.store.data import erasures, retention
from assign.store.database import Connection
from assign.store.health import counts, refusals
from assign.store.ingest import writer_lock

EXAMPLES_PER_CAUSE = 5

Source = Literal["event", "exposure"]

_IDENTITY = ("experiment", "id", "user_id", "group", "time")

EXAMPLES_PER_SENDER = 20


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
    """How many are new. Hold the writer lock, which an erasure waits for."""
    if not found:
        return 0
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
    """The faults that one transaction adds to health, by experiment and phase."""

    def __init__(self) -> None:
        self.mismatches: dict[tuple[str, int], list[Mismatch]] = defaultdict(list)
        self.refusals: Refusals = {}

    def save(self, connection: Connection, sender: Token) -> None:
        counter = "refused_from_browsers" if sender.role == "browser" else "refused_reports"
        for key in sorted(self.mismatches.keys() | self.refusals.keys()):
            writer_lock.take(connection)
            before = counts.lock(connection, *key)
            refused = _save_refusals(connection, *key, self.refusals.get(key, {}), sender)
            found = _not_removed(connection, before, self.mismatches.get(key, []))
            mismatches = _save_mismatches(connection, *key, found, sender)
            counts.update(
                connection,
                *key,
                **{counter: getattr(before, counter) + refused},
                mismatches=before.mismatches + mismatches,
            )


def _not_removed(connection: Connection, phase: Any, mismatches: list[Mismatch]) -> list[Mismatch]:
    """Without those that erasure or retention has removed, which must not come back."""
    users = [mismatch.event.user_id for mismatch in mismatches]
    erased, pruned = erasures.among(connection, users), {}
    if phase.pruned_exposures and not phase.is_final:
        pruned = retention.pruned_among(connection, phase.experiment, phase.phase, USER_ID, users)
    return [
        Mismatch(event, expected)
        for event, expected in mismatches
        if event.user_id not in erased
        and (event.id or event.user_id not in pruned.get(event.group or "", ()))
    ]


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
