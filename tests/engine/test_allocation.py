import pytest
from hypothesis import given
from hypothesis import strategies as st

from assign.engine import ranges
from assign.engine.allocation import allocate, fits, moved_buckets, reallocate, resize_in_layer
from assign.errors import Conflict

weight_sets = st.dictionaries(st.sampled_from("abcdefg"), st.integers(0, 1000), min_size=1).filter(
    lambda weights: any(weights.values())
)


@pytest.mark.parametrize(
    ("before", "after", "moved"),
    [
        ({"a": 50, "b": 50}, {"a": 40, "b": 60}, 100_000),
        ({"a": 1, "b": 1}, {"a": 1, "b": 1, "c": 1}, 333_334),
        ({"a": 1, "b": 1, "c": 1}, {"b": 1, "c": 1}, 333_333),
        ({"a": 1, "b": 1, "c": 1}, {"c": 5, "b": 5, "a": 5}, 0),
        ({"a": 1, "b": 1}, {"z": 0, "a": 1, "b": 1}, 0),
    ],
)
def test_known_moves(before, after, moved):
    first = allocate(before)
    assert moved_buckets(first, reallocate(first, after)) == moved


@given(st.lists(weight_sets, min_size=2, max_size=6))
def test_any_series_of_changes_fits_its_weights_and_moves_only_the_surplus(series):
    current = allocate(series[0])
    for weights in series[1:]:
        following = reallocate(current, weights)
        assert fits(following, weights)
        assert list(following) == list(weights)
        surplus = sum(
            max(0, ranges.size(owned) - ranges.size(following.get(key, [])))
            for key, owned in current.items()
        )
        assert moved_buckets(current, following) == surplus
        current = following


def test_undoing_a_change_of_two_weights_puts_everyone_back():
    even = allocate({"a": 1, "b": 1})
    assert reallocate(reallocate(even, {"a": 9, "b": 1}), {"a": 1, "b": 1}) == even


def test_growing_in_a_layer_takes_free_buckets_and_shrinking_undoes_it():
    owned = [(500_000, 600_000)]
    grown = resize_in_layer(owned, [(100_000, 500_000)], 300_000)
    assert grown == [(500_000, 600_000), (0, 100_000), (600_000, 700_000)]
    assert resize_in_layer(grown, [], 100_000) == owned


def test_a_full_layer_says_how_much_room_there_is():
    with pytest.raises(Conflict, match="room for 30%"):
        resize_in_layer([], [(0, 700_000)], 300_001)
