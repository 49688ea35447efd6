"""What a decision leaves on record, which the server, the SDK and bulk jobs work out alike."""

from collections.abc import Iterable

from assign.engine.decision import Decision, Reason
from assign.engine.definition import Attributes, Definition
from assign.engine.meanings import Meaning, meanings_of
from assign.engine.user_ids import text_problem
from assign.engine.values import as_text, attribute_at

HELD_OUT = "held_out"
INCLUDED = "included"
MAX_SEGMENT_LENGTH = 200

# The holdout is asked before the targeting, so both of its sides must count whoever got that far.
_SIDES = {
    Reason.HOLDOUT: HELD_OUT,
    Reason.NOT_TARGETED: INCLUDED,
    Reason.OUTSIDE_LAYER: INCLUDED,
    Reason.OUTSIDE_TRAFFIC: INCLUDED,
    Reason.ASSIGNED: INCLUDED,
}


def holdout_side(definition: Definition, decision: Decision) -> str | None:
    """The unit's side of the experiment's holdout, if this decision asked the holdout."""
    if not definition["holdout"]:
        return None
    if decision.reason is Reason.WINNER:
        return INCLUDED if Meaning.WINNER_AUDIENCE in meanings_of(definition) else None
    return _SIDES.get(decision.reason)


def segments_of(names: Iterable[str], attributes: Attributes | None) -> dict[str, str]:
    """As text, so that `3` and `"3"` are one segment. Lists, objects and long texts are none."""
    segments = {}
    for name in names if attributes else ():
        text = as_text(attribute_at(name, attributes or {}))
        if text and len(text) <= MAX_SEGMENT_LENGTH and not text_problem(text):
            segments[name] = text
    return segments
