import math
import random
from fractions import Fraction

import mmh3
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from assign.audit import (
    Entry,
    KeyedReservoir,
    Sampler,
    inclusion_probability,
    merge,
    tie_break,
    to_state,
)
from assign.audit.reservoirs import batch_ranks
from assign.errors import Invalid

SEED = "0123456789abcdef0123456789abcdef"
NOW = 1_800_000_000
SAMPLERS = [
    Sampler("uniform", 5, SEED),
    Sampler("weighted", 5, SEED),
    Sampler("recent", 5, SEED, half_life=0.001),
]


def formula(id, weight=1):
    low = mmh3.hash64(f"{SEED}:{id}", signed=False)[0]
    return math.log(-math.log(((low >> 12) + 0.5) / 2**52)) - math.log(weight)


def add(reservoir, events):
    ids, values, times = ([event[column] for event in events] for column in range(3))
    reservoir.add(ids, events, values=values, times=times)
    return reservoir


def one_by_one(sampler, events):
    reservoir = KeyedReservoir(sampler)
    for event in events:
        reservoir.add_one(event[0], event, value=event[1], time=event[2])
    return reservoir


def stream(length):
    generator = random.Random(1)
    return [
        (f"é{number}", generator.choice([None, 0, -3.5, generator.random()]), NOW + number / 1e5)
        for number in range(length)
    ]


def test_the_sample_is_what_the_formula_gives():
    events = stream(5_000)
    sample = add(KeyedReservoir(Sampler("weighted", 50, SEED)), events).sample()
    ranked = sorted((formula(id, abs(value)), id, abs(value)) for id, value, _ in events if value)
    threshold = ranked[50][0]
    assert [(event.rank, event.id) for event in sample.events] == [row[:2] for row in ranked[:50]]
    assert sample.threshold == threshold
    assert [event.probability for event in sample.events] == pytest.approx(
        [1 - math.exp(-math.exp(threshold) * weight) for _, _, weight in ranked[:50]]
    )


@pytest.mark.parametrize("sampler", SAMPLERS, ids=lambda sampler: sampler.kind)
@pytest.mark.parametrize("error", [0, 1e-12, -1e-12])
def test_batches_match_single_events_even_if_numpy_rounds_otherwise(sampler, error, monkeypatch):
    log = np.log
    monkeypatch.setattr(batch_ranks.np, "log", lambda array: log(array) + error)
    # Repeats with smaller content land exactly on the threshold, where a rough rank could err.
    events = [(*event, note) for note in "ba" for event in stream(3_000)]
    reservoir = add(add(KeyedReservoir(sampler), events[:3_000]), events[3_000:])
    assert reservoir.entries() == one_by_one(sampler, events).entries()
    assert {entry.item[3] for entry in reservoir.entries()} == {"a"}


EVENTS = st.lists(
    st.tuples(
        st.sampled_from([*"abcdefghij", "", "用户", "🙂", "a\0b", "\ud800"]),
        st.sampled_from([None, 0, 1, -1, 1.0, 2.5, 5e-324, 1.7e308, 10**30]),
        st.sampled_from([0, NOW, NOW + 0.001]),
    ),
    max_size=40,
)


@settings(derandomize=True, max_examples=120, deadline=None)
@given(st.sampled_from(SAMPLERS), EVENTS, st.randoms(use_true_random=True))
def test_order_batching_repeats_and_merging_change_nothing(sampler, events, generator):
    best = {}
    for event in events:
        if (log_weight := sampler.log_weight(*event[1:])) is not None:
            row = (sampler.rank(event[0], log_weight), event[0], tie_break(event))
            best[event[0]] = min(row, best.get(event[0], row))
    resent = events + events[::3]
    generator.shuffle(resent)
    workers = [KeyedReservoir(sampler) for _ in range(3)]
    for start in range(0, len(resent), 7):
        add(generator.choice(workers), resent[start : start + 7])
    for reservoir in (merge(workers), one_by_one(sampler, events)):
        rows = [(entry.rank, entry.id, tie_break(entry.item)) for entry in reservoir.entries()]
        assert rows == sorted(best.values())[:6]


def test_equal_ranks_are_ordered_by_id_as_ranks_improve():
    generator = random.Random(2)
    for _ in range(100):
        reservoir, best = KeyedReservoir(Sampler("uniform", 3, SEED)), {}
        for step in range(40):
            id, rank = generator.choice("abcdefg"), float(generator.randrange(4) - step // 3)
            reservoir.offer(Entry(id, rank, 0.0, None))
            best[id] = min(rank, best.get(id, rank))
            expected = sorted((rank, id) for id, rank in best.items())[:4]
            assert [(entry.rank, entry.id) for entry in reservoir.entries()] == expected
            assert reservoir.threshold == (expected[3][0] if len(expected) == 4 else None)


def test_recent_ranks_stay_precise_at_a_one_second_half_life():
    sampler = Sampler("recent", 1, SEED, half_life=1)
    earlier, later = NOW + 0.25, NOW + 3.75
    ranks = [sampler.rank("a", sampler.log_weight(time=time)) for time in (earlier, later)]
    exact = float(Fraction(later) - Fraction(earlier)) * math.log(2)
    assert ranks[0] - ranks[1] == pytest.approx(exact, abs=3e-8)


def test_the_first_m_are_the_sample_of_size_m():
    small, large = (
        add(KeyedReservoir(Sampler("weighted", size, SEED)), stream(500)) for size in (7, 50)
    )
    assert large.sample().first(7) == small.sample()
    assert large.sample().first(50) == large.sample()


@pytest.mark.parametrize("length", [0, 3, 5])
def test_up_to_k_events_are_all_certain(length):
    sample = add(KeyedReservoir(SAMPLERS[0]), stream(length)).sample()
    assert [event.probability for event in sample.events] == [1] * length
    assert sample.threshold is None


def test_probabilities_neither_overflow_nor_round_to_zero():
    assert inclusion_probability(0.0, 1e9) == 1
    assert inclusion_probability(-100.0) == pytest.approx(math.exp(-100), abs=0)


@pytest.mark.parametrize("sampler", SAMPLERS, ids=lambda sampler: sampler.kind)
@pytest.mark.parametrize(
    "value", [math.nan, math.inf, -math.inf, pytest.param(10**400, id="huge"), "12"]
)
def test_a_bad_value_is_refused_and_nothing_changes(sampler, value):
    reservoir = add(KeyedReservoir(sampler), stream(3))
    before = to_state(reservoir)
    with pytest.raises(Invalid, match="value: must be a finite number"):
        add(reservoir, [("good", 1, NOW), ("bad", value, NOW)])
    with pytest.raises(Invalid, match="value: must be a finite number"):
        reservoir.add_one("bad", None, value=value, time=NOW)
    assert to_state(reservoir) == before


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Sampler("newest", 1, SEED), "kind: must be one of"),
        (lambda: Sampler("uniform", 0, SEED), "size: must be a whole number"),
        (lambda: Sampler("uniform", 1, 42), "seed: must be text"),
        (lambda: Sampler("recent", 1, SEED), "half_life: must be at least"),
        (lambda: Sampler("uniform", 1, SEED, half_life=60), "only a recent sampler"),
        (lambda: KeyedReservoir(Sampler("users", 1, SEED)), "needs a UserReservoir"),
        (lambda: KeyedReservoir(SAMPLERS[0]).add([1], [1]), "id: must be text"),
        (lambda: KeyedReservoir(SAMPLERS[0]).add_one(1, 1), "id: must be text"),
        (lambda: KeyedReservoir(SAMPLERS[0]).add(["a"], []), "items: got 0 for 1"),
        (lambda: KeyedReservoir(SAMPLERS[1]).add(["a"], [1]), "needs the events' values"),
        (lambda: KeyedReservoir(SAMPLERS[2]).add(["a"], [1], times=[None]), "each event's time"),
        (lambda: KeyedReservoir(SAMPLERS[2]).add(["a"], [1], times=[1e308]), "time: must be"),
    ],
)
def test_misuse_names_its_cause(call, message):
    with pytest.raises(Invalid, match=message):
        call()


def test_a_batch_reads_only_the_items_it_keeps():
    class Items(list):
        reads = 0

        def __getitem__(self, index):
            self.reads += 1
            return index

    items = Items(range(5_000))
    KeyedReservoir(SAMPLERS[0]).add([str(number) for number in range(5_000)], items)
    assert items.reads == 6
