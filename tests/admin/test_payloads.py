"""How payloads and timelines read, from the JSON to the HTML."""

import json
import re
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from assign.services.reviews.blinding import ShownEvent
from assign_admin.app import create_admin
from assign_admin.presenters.conversations import Turn, conversation
from assign_admin.presenters.markdown import markdown
from assign_admin.presenters.timelines import span

ARGUMENTS, RESULT = {"order": 7}, {"status": "lost"}
FUNCTION = {"name": "find", "arguments": json.dumps(ARGUMENTS)}
SAME_CHAT = {
    "OpenAI chat": {
        "request": {
            "messages": [
                {"role": "system", "content": "Be brief"},
                {"role": "user", "content": [{"type": "text", "text": "Where?"}]},
                {
                    "role": "assistant",
                    "content": None,
                    "tool_calls": [{"id": "c", "type": "function", "function": FUNCTION}],
                },
                {"role": "tool", "tool_call_id": "c", "content": json.dumps(RESULT)},
            ]
        },
        "response": {
            "choices": [{"index": 0, "message": {"role": "assistant", "content": "Lost"}}]
        },
    },
    "OpenAI responses": {
        "instructions": "Be brief",
        "input": "Where?",
        "output": [
            {"type": "function_call", "call_id": "c"} | FUNCTION,
            {"type": "function_call_output", "call_id": "c", "output": json.dumps(RESULT)},
            {
                "type": "message",
                "role": "assistant",
                "content": [{"type": "output_text", "text": "Lost", "annotations": []}],
            },
        ],
    },
    "Anthropic": {
        "system": [{"type": "text", "text": "Be brief", "cache_control": {"type": "ephemeral"}}],
        "messages": [
            {"role": "user", "content": "Where?"},
            {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": "c", "name": "find", "input": ARGUMENTS}],
            },
            {
                "role": "user",
                "content": [
                    {
                        "type": "tool_result",
                        "tool_use_id": "c",
                        "content": [{"type": "text", "text": json.dumps(RESULT)}],
                    }
                ],
            },
            {"role": "assistant", "content": [{"type": "text", "text": "Lost"}]},
        ],
    },
    "Gemini": {
        "systemInstruction": {"parts": [{"text": "Be brief"}]},
        "contents": [
            {"parts": [{"text": "Where?"}]},
            {"role": "model", "parts": [{"functionCall": {"name": "find", "args": ARGUMENTS}}]},
            {"role": "user", "parts": [{"functionResponse": {"name": "find", "response": RESULT}}]},
        ],
        "candidates": [{"content": {"role": "model", "parts": [{"text": "Lost"}]}}],
    },
}


@pytest.fixture(scope="module")
def macros():
    return create_admin(None).jinja_env.get_template("reviews/events.html").module


def event(payload, seconds=0):
    time = datetime(2025, 3, 1, 23, 0, 5, tzinfo=UTC) + timedelta(seconds=seconds)
    return ShownEvent.of({"time": time, "name": "step", "payload": payload})


def words(html):
    return " ".join(re.sub(r"<[^>]+>", " ", str(html)).split())


@pytest.mark.parametrize("api", SAME_CHAT)
def test_each_apis_shape_reads_as_the_same_conversation(api):
    turns = conversation(SAME_CHAT[api])
    assert [(t.side, p.kind, p.name, p.value) for t in turns for p in t.parts] == [
        ("system", "text", "", "Be brief"),
        ("user", "text", "", "Where?"),
        ("assistant", "call", "find", ARGUMENTS),
        ("tool", "result", "find", RESULT),
        ("assistant", "text", "", "Lost"),
    ]
    assert not [each.rest for turn in turns for each in (turn, *turn.parts) if each.rest]


@pytest.mark.parametrize(
    ("payload", "read"),
    [
        ({"question": "Q", "source": "S", "answer": "A"}, "question Q source S answer A"),
        ({"step_2": "a", "step_10": "b", "step_1": "c"}, "step_2 a step_10 b step_1 c"),
        (
            {"left": {"role": "bot", "text": "L"}, "right": {"role": "bot", "text": "R"}},
            "left bot L right bot R",
        ),
        ([{"q": 1}, {"from": "human", "value": "Hi", "mood": "sad"}], "1 q 1 human Hi mood sad"),
        ({"role": "agent", "type": "internal", "text": "Hm"}, "agent Hm type internal"),
        ({"role": "assistant", "content": None, "refusal": "No"}, "assistant No"),
        (
            {"role": "ai", "content": [{"type": "thinking", "thinking": "Hm", "signature": "x"}]},
            "ai Reasoning Hm",
        ),
        (
            {
                "role": "user",
                "content": [{"type": "tool_result", "is_error": True, "content": "!"}],
            },
            "tool Failed !",
        ),
        (
            {
                "role": "user",
                "content": [{"type": "input_image", "image_url": "data:" + "A" * 995}],
            },
            f"user Image, not loaded image_url data:{'A' * 35}… (1,000 characters)",
        ),
        ({"role": "tool", "content": '["\\ud800"]'}, "tool Result [&#34;\\ud800&#34;]"),
        ({"role": "tool", "content": "[" * 500 + "]" * 500}, f"tool Result {'[' * 500}{']' * 500}"),
    ],
    ids=lambda value: "" if isinstance(value, str) else json.dumps(value)[:30],
)
def test_a_payload_reads_whole_and_in_the_order_sent(macros, payload, read):
    assert words(macros.contents(event(payload))) == read


def test_ordinary_fields_are_not_taken_for_speech():
    for payload in ({"query": "lamp"}, {"role": "admin", "value": 3}, {"type": "api_call"}):
        assert conversation(payload) == []
    found = conversation({"user": "u-1", "prompt": "Hi", "completion": "Hello"})
    assert [each.speaker for each in found if isinstance(each, Turn)] == ["prompt", "completion"]


KEYS = "role type content parts text tool_calls function name arguments output summary id input"
WORDS = "user tool tool_use tool_result function_call reasoning image <b> {} [1]"


@given(
    st.recursive(
        st.none() | st.booleans() | st.integers(0, 1) | st.sampled_from(WORDS.split()),
        lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(KEYS.split()), inner),
        max_leaves=12,
    )
)
def test_any_mangled_message_is_shown_as_text(macros, value):
    for role in ("user", "tool"):
        message = {"role": role, "content": value, "tool_calls": value}
        assert "<b>" not in macros.item("uniform", [event([message, [message], value])])


def test_markdown_runs_nothing_fetches_nothing_and_hides_nothing():
    html = markdown(
        "# Title\n**bold** <img src=x onerror=alert(1)> ![a](https://a.example/i.png)\n"
        "[b](javascript:alert(1)) [c](/admin/sign-out) <https://xn--0.example>\n\n"
        "[d]: https://d.example\n\n| n |\n|--:|\n| 1 |"
    )
    assert set(re.findall(r"<(\w+)", html)) == {
        *("h3", "p", "strong", "br", "a", "table", "thead", "tbody", "tr", "th", "td")
    }
    assert re.findall(r'href="(.*?)"', html) == ["https://a.example/i.png", "https://xn--0.example"]
    assert "style=" not in html
    assert "[d]: https://d.example" in html


def test_a_timeline_has_seconds_gaps_pauses_and_days(macros):
    shown = [event({"n": n}, seconds) for n, seconds in enumerate((0, 0.25, 65, 7_565))]
    lines = re.sub(r"</summary>.*?</details>", "", str(macros.timeline(shown)), flags=re.DOTALL)
    assert words(lines) == (
        "1 Mar 2025, UTC 23:00:05 step n 0 23:00:05 step n 1 +250 ms 23:01:10 step n 2 +1 min 4 s "
        "2 Mar 2025, UTC 2 h 5 min later 01:06:10 step n 3"
    )
    assert [span(timedelta(seconds=s)) for s in (0, 86_401, 90_000)] == ["0 s", "1 d", "1 d 1 h"]
