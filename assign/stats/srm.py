"""A test for sample ratio mismatch that stays valid however often one looks.

If the split is right, the Bayes factor is a martingale with mean 1, so the chance that it ever
reaches 1/α is at most α (Lindon and Malek).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from assign.errors import Invalid
from assign.stats.sample import finite

CONCENTRATIONS = (100, 1_000, 10_000)
ALARM_LEVEL = 0.001
# Nine times in ten, a count is at most this many standard deviations above its mean.
_NINE_IN_TEN = 1.2816
MAX_USERS = 10**12  # far above this, rounding in lgamma alone could raise an alarm


@dataclass(frozen=True, slots=True)
class SrmResult:
    alarm: bool
    p_value: float


def srm_test(counts: Sequence[int], shares: Sequence[float]) -> SrmResult:
    """Test the groups' user counts against their shares, which are relative numbers."""
    logs = [log_bayes_factor(counts, shares, concentration) for concentration in CONCENTRATIONS]
    largest = max(logs)
    if largest == math.inf:
        return SrmResult(alarm=True, p_value=0.0)
    log_mean = largest + math.log(sum(math.exp(log - largest) for log in logs) / len(logs))
    p_value = math.exp(-max(log_mean, 0.0))
    return SrmResult(alarm=p_value <= ALARM_LEVEL, p_value=p_value)


def unseen_loss(users: int, shares: Sequence[float]) -> float:
    """The part of its users that a group must lose for an alarm nine times in ten, from 0 to 1.

    A smaller loss could well have gone unseen. It is for the smallest group, where it is largest.
    """
    shares = [share for share in shares if share]
    if len(shares) < 2 or not users:
        return 1.0
    share = min(shares) / sum(shares)
    unseen, seen = 0, 1_000  # In thousandths.
    while seen - unseen > 1:
        loss = (unseen + seen) // 2
        kept = share * (1 - loss / 1_000)
        part = kept / (kept + 1 - share)
        count = users * part + _NINE_IN_TEN * math.sqrt(users * part * (1 - part))
        if count < users * share and _alarms(count, users, shares):
            seen = loss
        else:
            unseen = loss
    return seen / 1_000


def _alarms(count: float, users: int, shares: list[float]) -> bool:
    """With `count` users in the smallest group, and the others in proportion."""
    smallest, *others = sorted(shares)
    each = (users - count) / sum(others)
    counts = [round(count), *(round(each * share) for share in others)]
    return srm_test(counts, [smallest, *others]).alarm


def log_bayes_factor(counts: Sequence[int], shares: Sequence[float], concentration: float) -> float:
    """Infinite when a group that has no share has users."""
    if len(counts) != len(shares):
        raise Invalid(f"got {len(counts)} for {len(shares)} shares", field="counts")
    if any(finite(count, "counts") < 0 for count in counts):
        raise Invalid("must not be negative", field="counts")
    if sum(counts) > MAX_USERS:
        raise Invalid(f"must add up to at most {MAX_USERS:,}", field="counts")
    if any(finite(share, "shares") < 0 for share in shares) or not any(shares):
        raise Invalid("must not be negative or all 0", field="shares")
    largest = max(shares)
    scaled = [share / largest for share in shares]
    whole = sum(scaled)
    terms = [math.lgamma(concentration), -math.lgamma(concentration + sum(counts))]
    for count, share in zip(counts, scaled, strict=True):
        if not count:
            continue
        theta = share / whole
        if not theta:
            return math.inf
        prior = concentration * theta
        terms += [math.lgamma(prior + count), -math.lgamma(prior), -count * math.log(theta)]
    return math.fsum(terms)
