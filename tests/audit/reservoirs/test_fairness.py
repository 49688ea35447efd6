"""Each check is passed by the real samplers and failed by a known-wrong one.

A sampler is a function (items, size, seed) -> sample. A check gives a chi-square p-value over fixed
seeds: real samplers must stay above FAIR, and wrong ones fall below UNFAIR.
"""

import random
from collections import Counter
from functools import partial
from itertools import combinations, permutations

import pytest
from scipy.stats import chi2, chisquare

from assign.audit import (
    AlgorithmL,
    AlgorithmR,
    Grouped,
    KeyedReservoir,
    Sampler,
    UserReservoir,
    WeightedReservoir,
    from_state,
    merge,
    to_state,
)

FAIR = 1e-3
UNFAIR = 1e-9


def fill(method, items, size, seed, weight=lambda item: 1):
    if method == "keyed":
        reservoir = KeyedReservoir(Sampler("weighted", size, seed))
        for item in items:
            reservoir.add_one(str(item), item, value=weight(item))
    elif method == "users":
        reservoir = UserReservoir(Sampler("users", size, seed))
        for item in items:
            reservoir.add_one("event", item, user_id=str(item))
    elif method == "weighted":
        reservoir = WeightedReservoir(size, seed)
        for item in items:
            reservoir.add(item, weight(item))
    else:
        reservoir = {"R": AlgorithmR, "L": AlgorithmL}[method](size, seed)
        reservoir.extend(items)
    return reservoir


def one_stream(method, items, size, seed, **options):
    return fill(method, items, size, seed, **options).items(shuffle=False)


def shards(method, items, size, seed, cuts, **options):
    parts = [items[start:stop] for start, stop in zip([0, *cuts], [*cuts, None], strict=True)]
    keyed = method in ("keyed", "users")
    return [
        fill(method, part, size, seed if keyed else f"{seed}/{number}", **options)
        for number, part in enumerate(parts)
    ]


def merged(method, items, size, seed, cuts, **options):
    return merge(shards(method, items, size, seed, cuts, **options)).items(shuffle=False)


def replace_half_the_time(items, size, seed):
    generator, kept = random.Random(seed), list(items[:size])
    for item in items[size:]:
        if generator.random() < 0.5:
            kept[generator.randrange(size)] = item
    return kept


def one_too_early(items, size, seed):
    """Replaces with probability k/(n−1)."""
    generator, kept = random.Random(seed), list(items[:size])
    for seen, item in enumerate(items[size:], size):
        if (slot := generator.randrange(seen)) < size:
            kept[slot] = item
    return kept


def consecutive_run(items, size, seed):
    """Fair to each item, but not to each subset."""
    start = random.Random(seed).randrange(len(items))
    return (list(items) * 2)[start : start + size]


def key_u_times_w(items, size, seed, weight):
    generator = random.Random(seed)
    return sorted(items, key=lambda item: -generator.random() * weight(item))[:size]


def merged_without_counts(items, size, seed, cuts):
    pool = [item for shard in shards("R", items, size, seed, cuts) for item in shard.items()]
    return random.Random(seed).sample(pool, size)


def merged_without_lowering_counts(items, size, seed, cuts):
    generator, sides = random.Random(seed), shards("R", items, size, seed, cuts)
    pools = generator.choices([side.items() for side in sides], [s.seen for s in sides], k=size)
    return [pool.pop() for pool in pools]


def fit(outcomes, probabilities):
    counts = Counter(outcomes)
    assert set(counts) <= set(probabilities)
    expected = [probability * counts.total() for probability in probabilities.values()]
    return chisquare([counts[outcome] for outcome in probabilities], expected).pvalue


def each_item(sampler, size, length, trials=1_500):
    counts = Counter(
        item for seed in range(trials) for item in sampler(range(length), size, str(seed))
    )
    assert counts.total() == trials * size
    share = size / length
    # Drawing without replacement narrows the counts' variance by this factor.
    variance = trials * share * (1 - share) * length / (length - 1)
    statistic = sum((counts[item] - trials * share) ** 2 for item in range(length)) / variance
    return chi2.sf(statistic, length - 1)


def each_subset(sampler, size, length, trials=1_500):
    subsets = list(combinations(range(length), size))
    outcomes = (tuple(sorted(sampler(range(length), size, str(seed)))) for seed in range(trials))
    return fit(outcomes, dict.fromkeys(subsets, 1 / len(subsets)))


def by_weight(sampler, weights, size=1, trials=1_500):
    """Against successive draws without replacement."""
    probabilities = Counter()
    for order in permutations(range(len(weights)), size):
        left, probability = sum(weights), 1.0
        for item in order:
            probability *= weights[item] / left
            left -= weights[item]
        probabilities[tuple(sorted(order))] += probability
    outcomes = (
        tuple(sorted(sampler(range(len(weights)), size, str(seed), weight=weights.__getitem__)))
        for seed in range(trials)
    )
    return fit(outcomes, probabilities)


METHODS = ["R", "L", "weighted", "keyed", "users"]
UNIFORM_CHECKS = {
    "3 of 10 gives each 0.3": (partial(each_item, size=3, length=10), replace_half_the_time),
    "3 of 10 gives all subsets": (partial(each_subset, size=3, length=10), consecutive_run),
    "5 of 50 gives each 0.1": (
        partial(each_item, size=5, length=50, trials=600),
        replace_half_the_time,
    ),
    "1 of 2 gives each a half": (partial(each_item, size=1, length=2), one_too_early),
}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", UNIFORM_CHECKS)
def test_uniform_samples_are_fair(name, method):
    check, _ = UNIFORM_CHECKS[name]
    assert check(partial(one_stream, method)) > FAIR


@pytest.mark.parametrize("name", UNIFORM_CHECKS)
def test_uniform_checks_reject_wrong_samplers(name):
    check, wrong = UNIFORM_CHECKS[name]
    assert check(wrong) < UNFAIR


WEIGHTS = [([1, 2, 3, 4], 1), ([1, 2, 3, 4], 2), ([1e-9, 3e-9], 1), ([1e18, 3e18], 1)]


@pytest.mark.parametrize("method", ["weighted", "keyed"])
@pytest.mark.parametrize(("weights", "size"), WEIGHTS)
def test_weighted_samples_follow_the_weights(method, weights, size):
    assert by_weight(partial(one_stream, method), weights, size) > FAIR


@pytest.mark.parametrize(("weights", "size"), WEIGHTS)
def test_weighted_check_rejects_the_key_u_times_w(weights, size):
    assert by_weight(key_u_times_w, weights, size) < UNFAIR


@pytest.mark.parametrize("method", ["weighted", "keyed"])
@pytest.mark.parametrize("size", [1, 2])
def test_merged_weighted_shards_follow_the_weights(method, size):
    assert by_weight(partial(merged, method, cuts=[1, 3]), [1, 2, 3, 4], size, 800) > FAIR


def test_recent_doubles_the_odds_with_each_half_life():
    def sampler(half_life, items, size, seed, weight):
        reservoir = KeyedReservoir(Sampler("recent", size, seed, half_life=half_life))
        for item in items:
            reservoir.add_one(str(item), item, time=1_800_000_000 + item * 0.01)
        return reservoir.items()

    assert by_weight(partial(sampler, 0.01), [1, 2, 4, 8]) > FAIR
    assert by_weight(partial(sampler, 0.02), [1, 2, 4, 8]) < UNFAIR


@pytest.mark.parametrize("method", METHODS)
def test_merging_two_pairs_gives_all_six_pairs(method):
    assert each_subset(partial(merged, method, cuts=[2]), 2, 4, trials=800) > FAIR


@pytest.mark.parametrize("method", METHODS)
def test_uneven_shards_are_as_fair_as_one_stream(method):
    assert each_subset(partial(merged, method, cuts=[1, 1, 7]), 3, 10, trials=800) > FAIR


def test_merge_checks_reject_wrong_merges():
    assert each_subset(partial(merged_without_lowering_counts, cuts=[2]), 2, 4, 800) < UNFAIR
    assert each_subset(partial(merged_without_counts, cuts=[1, 1, 7]), 3, 10, 800) < UNFAIR


def test_a_shard_of_10_beside_1000_gives_one_percent():
    def check(sampler):
        samples = (sampler(range(1_010), 10, str(seed), cuts=[1_000]) for seed in range(500))
        outcomes = (item >= 1_000 for sample in samples for item in sample)
        return fit(outcomes, {True: 10 / 1_010, False: 1_000 / 1_010})

    assert check(partial(merged, "L")) > FAIR
    assert check(merged_without_counts) < UNFAIR


@pytest.mark.parametrize("method", ["R", "L"])
def test_a_loaded_state_goes_on_fairly(method):
    def sampler(items, size, seed):
        reservoir = from_state(to_state(fill(method, items[:5], size, seed)))
        reservoir.extend(items[5:])
        return reservoir.items()

    assert each_subset(sampler, 2, 8, trials=1_000) > FAIR


def test_groups_of_equal_length_are_sampled_independently():
    def check(make):
        def picks(seed):
            groups = make(str(seed))
            for key in "ab":
                groups[key].extend(range(3))
            return groups["a"].items()[0], groups["b"].items()[0]

        pairs = [(a, b) for a in range(3) for b in range(3)]
        return fit(map(picks, range(500)), dict.fromkeys(pairs, 1 / 9))

    assert check(lambda seed: Grouped(AlgorithmL(1, seed))) > FAIR
    assert check(lambda seed: {key: AlgorithmL(1, seed) for key in "ab"}) < UNFAIR


def test_shuffled_output_takes_every_order():
    def check(shuffle):
        reservoirs = (fill("R", range(3), 3, str(seed)) for seed in range(500))
        outcomes = (tuple(reservoir.items(shuffle=shuffle)) for reservoir in reservoirs)
        return fit(outcomes, dict.fromkeys(permutations(range(3)), 1 / 6))

    assert check(shuffle=True) > FAIR
    assert check(shuffle=False) < UNFAIR
