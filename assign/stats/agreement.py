"""How far reviewers agree, and what stands when they do not."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import multimode


@dataclass(frozen=True, slots=True)
class Agreement:
    """Over the `items` that have two or more verdicts, of which `disputed` are not unanimous.

    `observed` is the chance that two verdicts on one item match. `alpha` is Krippendorff's, for
    nominal data: 1 if all match, 0 at chance, and None where only one verdict was ever given.
    """

    items: int
    disputed: int
    observed: float
    alpha: float | None


def leading(verdicts: Sequence[str]) -> tuple[str, ...]:
    """The most frequent verdict or, in a tie, each of them in the order first given."""
    return tuple(multimode(verdicts))


def agreement(items: Iterable[Sequence[str]]) -> Agreement | None:
    """Items may have different reviewers, and different numbers of them."""
    compared = [Counter(verdicts) for verdicts in items if len(verdicts) > 1]
    if not compared:
        return None
    pooled: Counter[str] = Counter()
    for counts in compared:
        pooled.update(counts)
    observed = sum(counts.total() * _matching(counts) for counts in compared) / pooled.total()
    chance = _matching(pooled)
    alpha = (observed - chance) / (1 - chance) if len(pooled) > 1 else None
    return Agreement(len(compared), sum(len(counts) > 1 for counts in compared), observed, alpha)


def _matching(counts: Counter[str]) -> float:
    """The chance that two of these verdicts, picked without replacement, are the same."""
    total = counts.total()
    return sum(count * (count - 1) for count in counts.values()) / (total * (total - 1))
