import pytest
from hypothesis import given
from hypothesis import strategies as st

from assign.engine import Snapshot
from assign.engine.targeting import OPERATORS, compile_targeting
from assign.engine.times import parse_time
from assign.errors import Invalid
from tests.support.definitions import config, definition, snapshot

json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.just("9" * 5_000),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=5,
)


def operand(op):
    if op.endswith("exists"):
        return None
    if op in ("before", "after"):
        return "2026-03-01"
    return ["1"] if op.endswith("in") else "1"


@given(json_values)
def test_every_operator_gives_a_verdict_on_any_attribute(value):
    for op in OPERATORS:
        holds = compile_targeting([{"attribute": "a", "op": op, "value": operand(op)}])
        assert holds({"a": value}) in (True, False)


@pytest.mark.parametrize(
    ("op", "value"),
    [
        ("in", "US"),
        ("in", []),
        ("in", [None]),
        ("gt", "x"),
        ("eq", True),
        ("version_gt", 1.1),
        ("version_eq", "x"),
        ("contains", ""),
        ("exists", False),
    ],
)
def test_a_value_that_does_not_suit_its_operator_is_named(op, value):
    with pytest.raises(Invalid) as refusal:
        compile_targeting([{"any": [{"attribute": "a", "op": op, "value": value}]}])
    assert refusal.value.field == "targeting[0].any[0].value"


@pytest.mark.parametrize(
    "broken",
    [{"hash_scheme": "future"}, {"targeting": [{"not": []}]}, {"groups": None}, {"start_at": 1}],
)
def test_one_broken_experiment_leaves_the_others_working(broken):
    both = snapshot(definition(key="broken", **broken), definition(key="fine"))
    assert both.decide("broken", "u", {}, 0).reason == "unsupported"
    assert both.experiment("broken").problem
    assert both.decide("fine", "u", {}, 0).reason == "assigned"
    assert both.decide("absent", "u", {}, 0).reason == "unknown_experiment"


def test_a_config_in_a_later_format_is_refused():
    with pytest.raises(Invalid, match="newer release"):
        Snapshot(config() | {"format": 2})


@pytest.mark.parametrize(
    "text",
    ["2026-01-01", "2026-01-01T00:00:00", "2026-13-01T00:00:00Z", "0001-01-01T00:00:00+01:00", 5],
)
def test_an_ambiguous_or_impossible_time_is_refused(text):
    with pytest.raises(Invalid, match=r"^at: "):
        parse_time(text, "at")


def test_spellings_of_one_moment_agree():
    spellings = [
        "2026-01-01T00:00:00Z",
        "2026-01-01 01:00:00.000000000+01:00",
        "2026-01-01t00:00:00z",
    ]
    assert {parse_time(text).timestamp() for text in spellings} == {1_767_225_600}
