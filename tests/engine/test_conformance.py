import json
from pathlib import Path

import pytest

from assign.engine import compile_experiment
from assign.engine.allocation import allocate
from assign.engine.explanation import explain
from assign.engine.hashing import buckets, fingerprint
from assign.engine.ranges import size
from assign.engine.targeting import OPERATORS, compile_targeting
from assign.engine.times import parse_time
from assign.engine.user_ids import user_id_text
from assign.errors import Invalid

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
}


@pytest.mark.parametrize("case", VECTORS["hashing"])
def test_hashing(case):
    assert buckets(case["salt"], case["user_id"]) == (case["traffic_bucket"], case["group_bucket"])


@pytest.mark.parametrize("case", VECTORS["fingerprints"])
def test_fingerprints(case):
    assert fingerprint(case["salt"]) == case["fingerprint"]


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
    assert steps[-1].name == DECIDING_STEP.get(case["reason"], "status")
