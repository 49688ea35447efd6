"""Fixed salts and ids make these deterministic. Each test rejects at p < 0.001."""

from collections import Counter

import mmh3
import pytest
from scipy.stats import chisquare

from assign.engine import compile_experiment
from assign.engine.allocation import allocate, reallocate
from assign.engine.hashing import buckets
from assign.engine.impact import impact
from tests.support.definitions import SALT, definition, groups

USERS = [str(number) for number in range(30_000)]
OTHER_SALT, LAYER_SALT, HOLDOUT_SALT = "1" * 32, "2" * 32, "3" * 32


def assigned(experiment):
    decide = compile_experiment(experiment, 1).decide
    return [decide(user, {}, 0).group for user in USERS]


def follows(outcomes, shares):
    counts = Counter(outcomes)
    expected = [share * len(outcomes) for share in shares.values()]
    observed = [counts[outcome] for outcome in shares]
    return sum(observed) == len(outcomes) and chisquare(observed, expected).pvalue >= 0.001


def test_groups_get_their_weights():
    weights, shares = {"a": 1, "b": 2, "c": 7}, {"a": 0.1, "b": 0.2, "c": 0.7}
    assert follows(assigned(definition(weights)), shares)
    # Wrong: one byte of hash modulo 100 favours the low buckets.
    coarse = [mmh3.hash_bytes(user)[0] % 100 for user in USERS]
    assert not follows(["a" if n < 10 else "b" if n < 30 else "c" for n in coarse], shares)


def test_low_traffic_is_balanced():
    shares = {None: 0.9, "control": 0.05, "treatment": 0.05}
    assert follows(assigned(definition(traffic_buckets=100_000)), shares)
    # Wrong: one bucket for both traffic and group.
    single = [buckets(SALT, user)[0] for user in USERS]
    reused = [None if n >= 100_000 else "control" if n < 500_000 else "treatment" for n in single]
    assert not follows(reused, shares)


def test_two_experiments_are_independent():
    names = ("control", "treatment")
    quarters = {(first, second): 0.25 for first in names for second in names}
    first = assigned(definition())
    assert follows(list(zip(first, assigned(definition(salt=OTHER_SALT)), strict=True)), quarters)
    # Wrong: a shared salt.
    assert not follows(list(zip(first, assigned(definition(key="b")), strict=True)), quarters)


def layered(*owned, **changes):
    return definition(layer={"key": "page", "salt": LAYER_SALT, "ranges": list(owned)}, **changes)


def test_experiments_in_a_layer_share_no_user():
    first = assigned(layered((0, 400_000)))
    second = assigned(layered((400_000, 1_000_000), salt=OTHER_SALT))
    assert all((a is None) != (b is None) for a, b in zip(first, second, strict=True))
    assert follows(first, {None: 0.6, "control": 0.2, "treatment": 0.2})


EVEN = allocate({"control": 1, "treatment": 1})
HOLDOUT = {"key": "global", "salt": HOLDOUT_SALT, "buckets": 200_000}
CHANGES = {
    "ramp": (definition(traffic_buckets=100_000), definition(traffic_buckets=500_000)),
    "reweight": (definition(), definition({"control": 40, "treatment": 60})),
    "third group": (
        definition(traffic_buckets=600_000),
        definition(groups=groups(reallocate(EVEN, {"control": 1, "treatment": 1, "new": 1}))),
    ),
    "restart": (
        definition(traffic_buckets=500_000),
        definition(traffic_buckets=500_000, salt=OTHER_SALT),
    ),
    "restart in a layer": (layered((0, 300_000)), layered((0, 300_000), salt=OTHER_SALT)),
    "join a layer": (definition(traffic_buckets=300_000), layered((0, 300_000))),
    "holdout": (definition(), definition(holdout=HOLDOUT)),
    "pause": (definition(holdout=HOLDOUT), definition(status="paused")),
    "start": (definition(status="draft"), definition(traffic_buckets=250_000)),
    "winner": (definition(holdout=HOLDOUT), definition(status="stopped", winner="control")),
}


def fates(before, after):
    def fate(old, new):
        if old and new:
            return "stay" if old == new else "move"
        return "leave" if old else "enter" if new else "outside"

    return list(map(fate, assigned(before), assigned(after)))


def predicted(before, after):
    effect = impact(before, after, at=0)
    shares = {name: getattr(effect, name) for name in ("enter", "leave", "move", "stay")}
    shares["outside"] = 1 - sum(shares.values())
    return {name: float(share) for name, share in shares.items() if share}


@pytest.mark.parametrize("name", CHANGES)
def test_the_impact_of_a_change_is_what_happens_to_users(name):
    assert follows(fates(*CHANGES[name]), predicted(*CHANGES[name]))


def test_that_comparison_rejects_a_change_that_moves_more_than_it_must():
    before, least = CHANGES["third group"]
    from_scratch = definition({"control": 1, "treatment": 1, "new": 1})
    assert not follows(fates(before, from_scratch), predicted(before, least))


def test_a_ramp_moves_nobody():
    assert set(fates(*CHANGES["ramp"])) == {"enter", "stay", "outside"}
