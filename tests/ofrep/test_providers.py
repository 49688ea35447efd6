import pytest

from tests.support.events import health
from tests.support.providers import (
    local_node_provider,
    local_python_provider,
    node_provider,
    python_provider,
)
from tests.support.servers import HALVES, unique

IN_US = [{"attribute": "country", "op": "in", "value": ["US"]}]
USER = {"targetingKey": "u"}
DEFAULTS = [("string", "mine"), ("boolean", True), ("float", 0.5), ("object", {"mine": 1})]

LOCAL = [local_python_provider, local_node_provider]
every_provider = pytest.mark.parametrize("ask", [python_provider, node_provider, *LOCAL])


def with_payload(server, payload):
    return server.create(groups=[{"key": "only", "weight": 1, "payload": payload}])["key"]


@every_provider
def test_agrees_with_the_api(sqlite_server, ask):
    key = sqlite_server.create(key=unique("a:b|c~d.e"), traffic=80)["key"]
    users = [*map(str, range(100)), "用户四十二", "🙂", "e\u0301", " a ", "9007199254740993"]
    answers = ask(sqlite_server, [("string", key, "out", {"targetingKey": u}) for u in users])
    groups = sqlite_server.groups(key, users)
    assert [answer.value for answer in answers] == [group or "out" for group in groups]
    assert [answer.variant or None for answer in answers] == groups
    assert set(groups) == {"control", "treatment", None}


@every_provider
def test_falsy_payloads_are_values(sqlite_server, ask):
    cases = [
        ("boolean", False, True),
        ("integer", 0, 7),
        ("float", 0.0, 0.5),
        ("string", "", "mine"),
        ("object", {}, {"mine": 1}),
        ("object", [], ["mine"]),
    ]
    questions = [(kind, with_payload(sqlite_server, v), mine, USER) for kind, v, mine in cases]
    assert ask(sqlite_server, questions) == [(v, "only", "SPLIT", None) for _, v, _ in cases]


@every_provider
def test_a_whole_number_among_fractions_is_a_float(sqlite_server, ask):
    groups = [HALVES[0] | {"payload": 10}, HALVES[1] | {"payload": 9.5}]
    key = sqlite_server.create(groups=groups)["key"]
    questions = [("float", key, 0.5, {"targetingKey": str(user)}) for user in range(30)]
    assert {answer.value for answer in ask(sqlite_server, questions)} == {10, 9.5}


@every_provider
def test_errors_give_the_default_and_their_code(sqlite_server, ask):
    key = sqlite_server.create()["key"]
    cases = {
        "TYPE_MISMATCH": ("boolean", key, True, USER),
        "FLAG_NOT_FOUND": ("boolean", "misspelt", True, USER),
        "TARGETING_KEY_MISSING": ("boolean", key, True, {}),
        "INVALID_CONTEXT": ("boolean", key, True, {"targetingKey": "x" * 257}),
    }
    answers = ask(sqlite_server, list(cases.values()))
    assert answers == [(True, None, "ERROR", code) for code in cases]


@every_provider
def test_a_user_outside_gets_the_default_of_any_type(sqlite_server, ask):
    key = sqlite_server.create(targeting=IN_US)["key"]
    questions = [(kind, key, default, USER | {"country": "FR"}) for kind, default in DEFAULTS]
    *outside, inside = ask(
        sqlite_server, [*questions, ("string", key, "", USER | {"country": "US"})]
    )
    assert [answer.value for answer in outside] == [default for _, default in DEFAULTS]
    assert inside.reason == "SPLIT"
    # The Node provider 0.1 predates answers without a value, and calls them an error.
    expected = ("ERROR", "GENERAL") if ask is node_provider else ("DISABLED", None)
    assert {(answer.reason, answer.error) for answer in outside} == {expected}


def test_to_the_current_node_library_a_user_outside_is_no_error(sqlite_server):
    key = sqlite_server.create(targeting=IN_US)["key"]
    questions = [(kind, key, default, USER) for kind, default in DEFAULTS]
    answers = node_provider(sqlite_server, questions, "core")
    assert answers == [(default, "", "DISABLED", None) for _, default in DEFAULTS]


@pytest.mark.parametrize("ask", LOCAL)
def test_a_local_provider_exposes_only_those_who_get_the_value(sqlite_server, ask):
    key = sqlite_server.create()["key"]
    ask(sqlite_server, [("string", key, "", USER), ("boolean", key, True, {"targetingKey": "v"})])
    assert sum(health(sqlite_server, key)["users"].values()) == 1
