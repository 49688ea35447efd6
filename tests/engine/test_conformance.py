import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from assign.engine import compile_experiment
from assign.engine.allocation import allocate
from assign.engine.explanation import explain
from assign.engine.hashing import BUCKETS, buckets, fingerprint
from assign.engine.imported.hashes import FUNCTIONS, compile_hash
from assign.engine.imported.operators import IMPORTED_OPERATORS, operator_name, parse_operator
from assign.engine.ranges import size
from assign.engine.targeting import OPERATORS, compile_targeting
from assign.engine.times import parse_time
from assign.engine.user_ids import seal, user_id_text
from assign.errors import Invalid
from assign.files.bulk.deciding import decide_column
from assign.files.cells import Coded
from tests.support.definitions import definition, groups

VECTORS = json.loads((Path(__file__).parents[2] / "conformance/vectors.json").read_bytes())
DECIDING_STEP = {
    "assigned": "group",
    "override": "override",
    "holdout": "holdout",
    "not_targeted": "targeting",
    "outside_layer": "layer",
    "outside_traffic": "traffic",
    "not_started": "schedule",
    "ended": "schedule",
    "unsupported": "config",
    "assigned_elsewhere": "config",
    "no_unit": "unit",
}


@pytest.mark.parametrize("case", VECTORS["hashing"])
def test_hashing(case):
    assert buckets(case["salt"], case["user_id"]) == (case["traffic_bucket"], case["group_bucket"])


@pytest.mark.parametrize("case", VECTORS["hashing"])
def test_serving_and_bulk_put_users_in_exactly_these_buckets(case):
    salt, user_id, low, high = (
        case[name] for name in ("salt", "user_id", "traffic_bucket", "group_bucket")
    )
    owners = {"hit": [(high, high + 1)], "miss": [(0, high), (high + 1, BUCKETS)]}
    # In a column, a wrong bucket would class the user with these, and give them one decision.
    ids = [user_id, *map(str, range(20))]
    no_attributes = Coded([{}], np.zeros(len(ids), np.intp))

    def group(**changes):
        experiment = compile_experiment(definition(salt=salt, groups=groups(owners), **changes), 1)
        served = [experiment.decide(each, {}, 0) for each in ids]
        decisions, codes = decide_column(experiment, pa.array(ids), no_attributes, 0)
        assert [decisions[code] for code in codes] == served
        return served[0].group

    shared = {"key": "shared", "salt": salt}
    assert group(traffic_buckets=low + 1) == "hit"
    assert group(traffic_buckets=low) is None
    assert group(layer=shared | {"ranges": [(low, low + 1)]}) == "hit"
    assert group(layer=shared | {"ranges": [(0, low), (low + 1, BUCKETS)]}) is None
    assert group(holdout=shared | {"buckets": low}) == "hit"
    assert group(holdout=shared | {"buckets": low + 1}) is None


@pytest.mark.parametrize("case", VECTORS["fingerprints"])
def test_fingerprints(case):
    assert fingerprint(case["salt"]) == case["fingerprint"]


@pytest.mark.parametrize("case", VECTORS["sealed_ids"])
def test_sealed_ids(case):
    assert seal(case["salt"], case["user_id"]) == case["sealed"]


@pytest.mark.parametrize("case", VECTORS["user_ids"])
def test_user_ids(case):
    if case["text"] is None:
        with pytest.raises(Invalid, match="user_id: must"):
            user_id_text(json.loads(case["json"]))
    else:
        assert user_id_text(json.loads(case["json"])) == case["text"]


@pytest.mark.parametrize("case", VECTORS["allocation"])
def test_allocation(case):
    weights = {str(index): weight for index, weight in enumerate(case["weights"])}
    if case["ends"] is None:
        with pytest.raises(Invalid, match="weight"):
            allocate(weights)
        return
    edges = zip([0, *case["ends"]], case["ends"], strict=False)
    assert list(allocate(weights).values()) == [
        [(a, b)] if size([(a, b)]) else [] for a, b in edges
    ]


@pytest.mark.parametrize("case", VECTORS["targeting"])
def test_targeting(case):
    assert compile_targeting(case["targeting"])(case["attributes"]) is case["matches"]


def test_the_vectors_use_every_operator():
    used = {part.get("op") for case in VECTORS["targeting"] for part in case["targeting"]}
    assert used >= set(OPERATORS)


@pytest.mark.parametrize("case", VECTORS["decisions"], ids=lambda case: case["name"])
def test_decisions_and_their_explanations(case):
    experiment = compile_experiment(VECTORS["definition"] | case["changes"], 7)
    question = case["user_id"], case["attributes"], parse_time(case["time"]).timestamp()
    decision = experiment.decide(*question)
    assert (decision.group, decision.reason) == (case["group"], case["reason"])
    assert decision.payload == (case["group"] and {"shown": case["group"]})
    assert decision.config_version == 7

    explained, steps = explain(experiment, *question)
    assert explained is decision
    assert [step.name for step in steps if step.decided] == [steps[-1].name]
    has_audience = "winner_audience" in experiment.definition["hash_scheme"]
    last = DECIDING_STEP.get(case["reason"], "winner" if has_audience else "status")
    assert steps[-1].name == last


@pytest.mark.parametrize("case", VECTORS["imported_hashing"])
def test_imported_hashing(case):
    slot_of = compile_hash(case["hash"])
    assert {user_id: slot_of(user_id) for user_id in case["slots"]} == case["slots"]


@pytest.mark.parametrize("case", VECTORS["imported_operators"], ids=lambda case: case["op"])
def test_imported_operators_and_their_opposites(case):
    system, test, _ = parse_operator(case["op"])
    for holds in (True, False):
        op = operator_name(system, test, holds)
        matches = compile_targeting([{"attribute": "a", "op": op, "value": case["value"]}])
        assert [value for value in case["holds"] if matches({"a": value}) is not holds] == []
        assert [value for value in case["fails"] if matches({"a": value}) is holds] == []


def test_the_vectors_use_every_imported_hash_and_operator():
    assert {case["hash"]["function"] for case in VECTORS["imported_hashing"]} == set(FUNCTIONS)
    used = {case["op"] for case in VECTORS["imported_operators"]}
    assert used == {op for op in IMPORTED_OPERATORS if parse_operator(op)[2]}


@pytest.mark.parametrize("case", VECTORS["imported_decisions"], ids=lambda case: case["name"])
def test_imported_decisions(case):
    decide = compile_experiment(VECTORS["definition"] | case["changes"], 7).decide
    decisions = {user_id: decide(user_id, {}, 0) for user_id in case["users"]}
    assert {user_id: [d.group, d.reason] for user_id, d in decisions.items()} == case["users"]
