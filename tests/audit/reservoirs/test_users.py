import random

import pytest
from scipy.stats import binomtest

from assign.audit import Sampler, UserFraction, UserReservoir, merge
from assign.errors import Invalid

# User n has n + 1 events.
EVENTS = [(f"user-{user}", f"{user}.{step}") for user in range(40) for step in range(user + 1)]


def filled(sampler, events):
    reservoir = UserReservoir(sampler)
    reservoir.add([id for _, id in events], events, user_ids=[user for user, _ in events])
    return reservoir


def test_k_users_come_with_their_whole_history():
    sampler = Sampler("users", 6, "seed")
    ranked = sorted({user for user, _ in EVENTS}, key=sampler.rank)
    reservoir = filled(sampler, EVENTS)
    assert reservoir.items(shuffle=False) == [event for event in EVENTS if event[0] in ranked[:6]]
    assert reservoir.threshold == sampler.rank(ranked[6])
    assert reservoir.sample().capped_users == []


@pytest.mark.parametrize(("cap", "capped"), [(40, []), (39, ["user-39"])])
def test_the_cap_is_reported_only_when_it_cuts(cap, capped):
    sample = filled(Sampler("users", 40, "seed", history_cap=cap), EVENTS).sample()
    assert sample.capped_users == capped
    assert len(sample.events) == len(EVENTS) - len(capped)
    assert {event.unit for event in sample.events if event.probability < 1} == set(capped)


@pytest.mark.parametrize("seed", range(5))
def test_order_repeats_and_shards_change_nothing_under_the_cap(seed):
    sampler = Sampler("users", 6, str(seed), history_cap=10)
    expected = filled(sampler, EVENTS).sample(received=0)
    assert expected.capped_users
    resent = random.Random(seed).sample(EVENTS * 2, 2 * len(EVENTS))
    single = UserReservoir(sampler)
    for user, id in resent:
        single.add_one(id, (user, id), user_id=user)
    days = [filled(sampler, resent[start : start + 50]) for start in range(0, len(resent), 50)]
    assert single.sample(received=0) == merge(days).sample(received=0) == expected


def test_the_first_m_users_are_the_sample_of_size_m():
    small, large = (filled(Sampler("users", k, "seed", history_cap=10), EVENTS) for k in (3, 20))
    assert large.sample().first(3) == small.sample()


def test_a_fraction_keeps_its_share_and_nests_in_a_larger_one():
    users = [str(number) for number in range(20_000)]
    tenth, fifth = UserFraction(0.1, "seed"), UserFraction(0.2, "seed")
    chosen = tenth.select(users)
    assert chosen == [index for index, user in enumerate(users) if tenth.includes(user)]
    assert set(chosen) < set(fifth.select(users))
    assert binomtest(len(chosen), len(users), 0.1).pvalue > 1e-3
    assert binomtest(len(fifth.select(users)), len(users), 0.1).pvalue < 1e-9


def test_a_fraction_keeps_whole_histories():
    fraction = UserFraction(0.3, "seed")
    fraction.add([user for user, _ in EVENTS], EVENTS)
    expected = [event for event in EVENTS if fraction.includes(event[0])]
    assert 0 < len(expected) < len(EVENTS)
    assert fraction.items(shuffle=False) == expected


@pytest.mark.parametrize("fraction", [0, -0.1, 1.1, float("nan")])
def test_an_impossible_fraction_is_refused(fraction):
    with pytest.raises(Invalid, match="fraction"):
        UserFraction(fraction, "seed")
