"""Which of the engine's later meanings an experiment has.

A stored experiment keeps deciding as it did. It takes on a meaning only when the part that the
meaning is about is saved anew, and it holds nothing about meanings that it has no use for.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from assign.engine.meanings import NONE, Meanings, rereadings
from assign.engine.targeting import leaves, operands
from assign.engine.values import as_text
from assign.services.records import Experiment


def adopted(before: Experiment | None, after: Experiment, given: Mapping[str, Any]) -> Experiment:
    """`after` is `before` with the settings `given`, which can also choose for themselves."""
    update = {
        "meanings": _meanings(before, after, given.get("meanings")),
        "winner_for": _winner_for(before, after, given.get("winner_for")),
    }
    return after.model_copy(update=update)


def _meanings(
    before: Experiment | None, after: Experiment, chosen: list[str] | None
) -> list[str] | None:
    tests = list(leaves(after.targeting))
    if chosen is not None:
        wanted = frozenset(chosen)
    elif before:
        kept = [_as_typed(test) for test in leaves(before.targeting)]
        saved_anew = (test for test in tests if _as_typed(test) not in kept)
        wanted = _rereadings(saved_anew).union(before.meanings or ())
    else:
        wanted = _rereadings(tests)
    return sorted(wanted & _rereadings(tests)) or None


def _rereadings(tests: Iterable[Mapping[str, Any]]) -> Meanings:
    return NONE.union(*map(rereadings, tests))


def _as_typed(test: Mapping[str, Any]) -> tuple[str, str, list[str | None]]:
    """A form sends `42` back as `"42"`, which is no change."""
    return test["attribute"], test["op"], list(map(as_text, operands(test)))


def _winner_for(before: Experiment | None, after: Experiment, chosen: str | None) -> str | None:
    if not _has_choice(after):
        return None
    if not before or not _has_choice(before):
        return chosen or "audience"
    stands = before.winner_for or "everyone"
    return before.winner_for if chosen in (None, stands) else chosen


def _has_choice(experiment: Experiment) -> bool:
    return experiment.winner is not None and bool(experiment.targeting or experiment.holdout)
