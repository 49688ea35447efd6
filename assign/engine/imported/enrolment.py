"""Enrolment under the `imported` scheme.

The origin's hashes say whether a user is in, and in which of its variations. Each variation stands
for a fixed span of group buckets, and the salt spreads its users over that span. A group starts
out owning one whole span, so the salt has no say until a change of weights divides a span.
"""

from bisect import bisect_right
from collections.abc import Callable

from assign.engine.decision import Decision, Reason
from assign.engine.definition import (
    Attributes,
    Definition,
    GateDefinition,
    SplitDefinition,
    VariationDefinition,
)
from assign.engine.hashing import BUCKETS, buckets
from assign.engine.imported.hashes import compile_hash
from assign.engine.ranges import are_disjoint
from assign.errors import Invalid

_Decide = Callable[[str, Attributes, float], Decision]
_Outcome = Callable[[Reason, str | None], Decision]


def group_bucket(variation: VariationDefinition, salt: str, user_id: str) -> int:
    start, end = variation["buckets"]
    return start + buckets(salt, user_id)[1] * (end - start) // BUCKETS


def gate_reason(gate: GateDefinition) -> Reason:
    return Reason.OUTSIDE_TRAFFIC if gate["name"] == "rollout" else Reason.OUTSIDE_LAYER


def by_variation(
    split: SplitDefinition, salt: str, table: tuple[list[int], list[Decision]], outside: Decision
) -> _Decide:
    """`table` is the end of each range of group buckets, and the decision below that end."""
    slot_of, (ends, owners) = compile_hash(split["hash"]), table
    variations = sorted(
        (each for each in split["variations"] if each["slots"][0] < each["slots"][1]),
        key=lambda each: each["slots"],
    )
    spans = [each["buckets"] for each in variations]
    if not are_disjoint([each["slots"] for each in variations]) or not all(
        0 <= start < end <= BUCKETS for start, end in spans
    ):
        raise Invalid("each variation needs slots of its own and a span of group buckets")
    edges = [edge for each in variations for edge in each["slots"]]
    rows = [(bisect_right(ends, start), bisect_right(ends, end - 1)) for start, end in spans]
    sole_owners = [owners[first] if first == last else None for first, last in rows]

    def decide(user_id: str, attributes: Attributes, now: float) -> Decision:
        index, inside = divmod(bisect_right(edges, slot_of(user_id)), 2)
        if not inside:
            return outside
        return (
            sole_owners[index]
            or owners[bisect_right(ends, group_bucket(variations[index], salt, user_id))]
        )

    return decide


def after_gates(proceed: _Decide, definition: Definition, outcome: _Outcome) -> _Decide:
    for gate in reversed(definition["origin"]["gates"]):
        proceed = _after_gate(proceed, gate, outcome(gate_reason(gate), None))
    return proceed


def _after_gate(proceed: _Decide, gate: GateDefinition, outside: Decision) -> _Decide:
    slot_of = compile_hash(gate["hash"])
    if not are_disjoint(gate["slots"]):
        raise Invalid(f"the {gate['name']} lists a slot twice")
    edges = sorted(edge for pair in gate["slots"] for edge in pair)

    def decide(user_id: str, attributes: Attributes, now: float) -> Decision:
        inside = bisect_right(edges, slot_of(user_id)) % 2
        return proceed(user_id, attributes, now) if inside else outside

    return decide
