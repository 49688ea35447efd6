"""Exposures and events that were refused, as the health of the experiment that they named."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from mmh3 import hash64

from assign.audit.events import Event
from assign.engine.user_ids import user_id_text
from assign.errors import AssignError, Invalid
from assign.services.records import Experiment
from assign.services.tokens import Token
from assign.store import erasures
from assign.store.audit import refusals
from assign.store.database import Connection

EXAMPLES_PER_CAUSE = 5

Source = Literal["event", "exposure"]

_IDENTITY = ("experiment", "id", "user_id", "group", "time")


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
        fields = item._asdict() if isinstance(item, Event) else item
        if not isinstance(fields, dict) or not isinstance(key := fields.get("experiment"), str):
            continue
        # `Checkout` is refused, and it is the owner of `checkout` who needs to know.
        if experiment := experiments.get(key) or experiments.get(key.strip().lower()):
            digest = hash64(ascii([source, *map(fields.get, _IDENTITY)]))[0]
            refusal = Refusal(source, _user_id(fields.get("user_id")), error)
            found[experiment.key, experiment.phase][digest] = refusal
    return found


def save_refusals(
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
