import hashlib
import json
import pickle
from pathlib import Path

import pytest

from assign.audit import (
    AlgorithmL,
    AlgorithmR,
    Grouped,
    KeyedReservoir,
    Sampler,
    UserFraction,
    UserReservoir,
    WeightedReservoir,
    from_state,
    merge,
    tie_break,
    to_state,
)
from assign.errors import Invalid, Malformed

# name: (an empty reservoir for a seed, how to add number n to it)
TYPES = {
    "R": (lambda seed: AlgorithmR(3, seed), lambda r, n: r.add(n)),
    "L": (lambda seed: AlgorithmL(3, seed), lambda r, n: r.add(n)),
    "running sum": (lambda seed: WeightedReservoir(1, seed), lambda r, n: r.add(n, n)),
    "weighted": (lambda seed: WeightedReservoir(3, seed), lambda r, n: r.add(n, n)),
    "recent": (
        lambda seed: KeyedReservoir(Sampler("recent", 3, seed, half_life=60)),
        lambda r, n: r.add_one(str(n), n, time=1_800_000_000 + n),
    ),
    "users": (
        lambda seed: UserReservoir(Sampler("users", 2, seed, history_cap=2)),
        lambda r, n: r.add_one(str(n), n, user_id=str(n % 5)),
    ),
    "fraction": (lambda seed: UserFraction(0.5, seed), lambda r, n: r.add([str(n % 5)], [n])),
    "grouped": (
        lambda seed: Grouped(AlgorithmL(2, seed)),
        lambda r, n: r[str(n % 2)].add(n, position=r.seen),
    ),
    "grouped keyed": (
        lambda seed: Grouped(KeyedReservoir(Sampler("uniform", 2, seed))),
        lambda r, n: r[str(n % 2)].add_one(str(n), n, position=r.seen),
    ),
}
KEYED = ["recent", "users", "fraction", "grouped keyed"]
POSITIONAL = [name for name in TYPES if name not in KEYED]


def filled(name, numbers=range(30), seed="seed"):
    make, add = TYPES[name]
    reservoir = make(seed)
    for number in numbers:
        add(reservoir, number)
    return reservoir


def through_json(reservoir):
    return from_state(json.loads(json.dumps(to_state(reservoir), indent=1, sort_keys=True)))


@pytest.mark.parametrize("name", TYPES)
@pytest.mark.parametrize("length", [0, 2, 30])
def test_a_state_survives_json_and_pickle(name, length):
    reservoir = filled(name, range(length))
    for copy in (through_json(reservoir), pickle.loads(pickle.dumps(reservoir))):
        assert to_state(copy) == to_state(reservoir)
        assert (copy.items(), copy.seen) == (reservoir.items(), length)


@pytest.mark.parametrize("name", TYPES)
def test_version_1_states_open_and_their_seeds_give_the_same_sample(name):
    saved = json.loads(Path(__file__).with_name("states_v1.json").read_text())[name]
    assert from_state(saved["state"]).items() == filled(name).items() == saved["items"]


@pytest.mark.parametrize("name", KEYED)
def test_keyed_shards_merge_into_the_one_stream_state(name):
    parts = [through_json(filled(name, numbers)) for numbers in (range(9), [], range(9, 30))]
    assert to_state(merge(parts)) == to_state(filled(name))


@pytest.mark.parametrize("name", POSITIONAL)
def test_positions_run_on_and_the_inputs_are_left_alone(name):
    parts = [filled(name, range(9), "a"), filled(name, [], "b"), filled(name, range(9, 30), "c")]
    before = [to_state(part) for part in parts]
    merged = merge(parts)
    assert merged.seen == 30
    assert len(merged.picks()) == len(filled(name).picks())
    assert all(position == item for position, item in merged.picks())
    assert [to_state(part) for part in parts] == before
    assert to_state(merge([through_json(part) for part in parts])) == to_state(merged)


@pytest.mark.parametrize("name", KEYED)
def test_keyed_states_need_one_seed(name):
    with pytest.raises(Invalid, match="different seeds"):
        merge([filled(name, seed="a"), filled(name, seed="b")])


@pytest.mark.parametrize("name", POSITIONAL)
def test_positional_states_may_not_share_a_seed_even_through_an_earlier_merge(name):
    a, b = filled(name, seed="a"), filled(name, seed="b")
    for parts in ([a, filled(name, range(30, 60), "a")], [through_json(merge([a, b])), a]):
        with pytest.raises(Invalid, match="share the seed 'a'"):
            merge(parts)


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (AlgorithmL(3, "a"), AlgorithmL(4, "b"), "size: 3 and 4"),
        (AlgorithmL(3, "a"), WeightedReservoir(3, "b"), "method: algorithm-l and weighted"),
        (AlgorithmL(2, "a"), filled("grouped"), "method: algorithm-l and grouped"),
        (filled("grouped"), filled("grouped keyed"), "method: algorithm-l and keyed"),
        (filled("recent"), KeyedReservoir(Sampler("uniform", 3, "seed")), "kind"),
        (filled("recent"), KeyedReservoir(Sampler("recent", 3, "seed", 61)), "half_life"),
        (filled("users"), UserReservoir(Sampler("users", 2, "seed")), "history_cap"),
    ],
)
def test_unlike_states_are_refused(first, second, message):
    with pytest.raises(Invalid, match=f"differ in {message}"):
        merge([first, second])


def test_merging_nothing_is_refused():
    with pytest.raises(Invalid, match="nothing to merge"):
        merge([])


@pytest.mark.parametrize("name", TYPES)
def test_any_damaged_field_is_noticed(name):
    state = to_state(filled(name))
    for field in state:
        for damaged in ({**state, field: 31}, {k: v for k, v in state.items() if k != field}):
            with pytest.raises(Malformed, match="state"):
                from_state(damaged)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("L", {"seen": 2}),
        ("L", {"seen": -1}),
        ("L", {"method": "algorithm-z"}),
        ("L", {"settings": {"size": 0}}),
        ("L", {"contents": []}),
        ("weighted", {"seen": 1}),
        ("recent", {"settings": {"kind": "uniform", "size": 1}}),
        ("users", {"settings": {"kind": "users", "size": 1}}),
        ("grouped", {"seen": 29}),
    ],
)
def test_an_impossible_state_is_refused_despite_a_right_checksum(name, change):
    state = to_state(filled(name)) | change
    del state["checksum"]
    state["checksum"] = hashlib.sha256(tie_break(state).encode()).hexdigest()
    with pytest.raises(Malformed, match=r"corrupt: (?!it does not match its checksum)"):
        from_state(state)


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ([], "not a saved sampler state"),
        ({"format": "assign-reservoir", "version": 2}, "format version 2"),
    ],
)
def test_other_documents_are_named_for_what_they_are(state, message):
    with pytest.raises(Malformed, match=message):
        from_state(state)


@pytest.mark.parametrize("item", [b"bytes", float("nan")])
def test_an_item_outside_json_cannot_be_saved(item):
    with pytest.raises(Invalid, match="cannot be saved as JSON"):
        to_state(filled("R", [item]))
