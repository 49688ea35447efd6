import random

import pytest

from assign.audit import Sampler
from assign.audit.reservoirs.packed import Reference, best, pack, unpack


@pytest.mark.parametrize("kind", ["uniform", "weighted", "users"])
@pytest.mark.parametrize("distinct", [15, 40, 1_000])
def test_packed_parts_give_what_their_references_give(kind, distinct):
    """With few distinct ids, repeats fill the lowest ranks and the sample reaches far past them."""
    generator, sampler = random.Random(distinct), Sampler(kind, 20, "seed", history_cap=2)

    def reference(number):
        id = generator.randrange(distinct)
        log_weight = generator.randrange(3) if kind == "weighted" else 0
        rank = sampler.rank(str(id // 4 if kind == "users" else id), log_weight)
        return Reference(rank, id, number, 1, sampler.history_rank(str(id)))

    def tie_breaks(numbers):
        return {number: str(number % 7) for number in numbers}

    first, *parts = [pack([reference(30 * part + n) for n in range(30)]) for part in range(25)]
    every = [each for part in (first, *parts) for each in unpack(part)]
    assert best(sampler, unpack(first), parts, tie_breaks) == best(sampler, every, [], tie_breaks)
