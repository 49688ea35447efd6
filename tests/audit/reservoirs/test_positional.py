import math
import subprocess
import sys

import pytest

from assign.audit import AlgorithmL, AlgorithmR, Grouped, WeightedReservoir, new_seed, to_state
from assign.errors import Invalid


class Unmeasurable:
    def __init__(self, length):
        self._items = iter(range(length))

    def __iter__(self):
        return self

    def __next__(self):
        return next(self._items)

    def __len__(self):
        raise AssertionError("asked for the input's length")


@pytest.mark.parametrize("algorithm", [AlgorithmR, AlgorithmL])
@pytest.mark.parametrize("length", [0, 2, 5, 6, 1_000])
def test_one_pass_without_the_length(algorithm, length):
    reservoir = algorithm(5, "seed")
    reservoir.extend(Unmeasurable(length))
    assert reservoir.seen == length
    assert len(set(reservoir.items())) == min(5, length)
    assert all(position == item for position, item in reservoir.picks())
    assert reservoir.items(shuffle=False) == sorted(reservoir.items())


def test_the_length_trap_catches_a_sampler_that_collects_its_input():
    with pytest.raises(AssertionError, match="length"):
        list(Unmeasurable(3))


def test_skipping_adding_and_extending_agree():
    skipped, added, extended = (AlgorithmL(7, "seed") for _ in range(3))
    for number in range(5_000):
        added.add(number)
    for start in range(0, 5_000, 100):
        extended.extend(range(start, start + 100))
    while skipped.seen < 5_000:
        if skipped.gap:
            skipped.skip(min(skipped.gap, 13, 5_000 - skipped.seen))
        else:
            skipped.add(skipped.seen)
    assert to_state(skipped) == to_state(added) == to_state(extended)


def test_a_quadrillion_items_need_few_to_be_built():
    reservoir, built = AlgorithmL(100, "seed"), 0
    while reservoir.seen + reservoir.gap < 10**15:
        reservoir.skip(reservoir.gap)
        reservoir.add(reservoir.seen)
        built += 1
    assert built == pytest.approx(100 * (1 + math.log(10**13)), rel=0.1)
    assert sum(reservoir.items()) / 100 == pytest.approx(5e14, rel=0.25)


def test_skipping_an_item_that_is_due_is_refused():
    with pytest.raises(Invalid, match="gap is 0"):
        AlgorithmL(1, "seed").skip(1)


def test_any_text_is_a_seed_and_repeats_its_sample():
    def sample(seed):
        reservoir = AlgorithmL(5, seed)
        reservoir.extend(range(1_000))
        return tuple(reservoir.items())

    seeds = ["", "1", "01", "种子", "\udcff", new_seed(), new_seed()]
    assert [sample(seed) for seed in seeds] == [sample(seed) for seed in seeds]
    assert len({sample(seed) for seed in seeds}) == len(seeds)


def test_weights_count_by_size_and_none_or_zero_is_never_kept():
    reservoir = WeightedReservoir(4, "seed")
    for weight in [None, 0, -2, 5e-324, 1e308]:
        reservoir.add({"weight": weight}, weight)
    assert sorted(pick.position for pick in reservoir.picks()) == [2, 3, 4]


@pytest.mark.parametrize("weight", [math.nan, math.inf, "3", 1e308])
def test_a_bad_weight_is_refused_and_nothing_changes(weight):
    reservoir = WeightedReservoir(1, "seed")
    reservoir.add("first", 1e308)
    before = to_state(reservoir)
    with pytest.raises(Invalid, match="weight"):
        reservoir.add("second", weight)
    assert to_state(reservoir) == before


def test_groups_keep_k_each_and_input_order_across_them():
    grouped = Grouped(AlgorithmL(3, "seed"))
    for number in range(100):
        grouped["rare" if number == 50 else str(number % 2)].add(number, position=number)
    assert {key: len(group.items()) for key, group in grouped.groups.items()} == {
        "0": 3,
        "1": 3,
        "rare": 1,
    }
    assert grouped.items(shuffle=False) == sorted(grouped.items())
    assert grouped.seen == 100


def test_importing_loads_neither_numpy_nor_pydantic():
    code = "import sys, assign.audit; print(sorted({'numpy', 'pydantic'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
