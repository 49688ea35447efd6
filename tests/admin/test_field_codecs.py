import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from assign.errors import Invalid
from assign_admin.forms.field_codecs import ATTRIBUTES, JSON, LINE, LIST, NUMBER, PROSE, TIME, WHOLE
from assign_admin.forms.form import Form
from assign_admin.presenters import formats

TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0")) | st.text(' ",\\\r\n07.e-')
NUMBERS = st.integers() | st.floats(allow_nan=False, allow_infinity=False)
SCALARS = TEXT | NUMBERS | st.booleans()
DOCUMENTS = st.recursive(SCALARS | st.none(), lambda c: st.lists(c) | st.dictionaries(TEXT, c))


@given(
    st.tuples(st.sampled_from([LINE, PROSE]), TEXT)
    | st.tuples(st.just(NUMBER), NUMBERS)
    | st.tuples(st.just(LIST), st.lists(SCALARS, min_size=1))
    | st.tuples(st.just(JSON), DOCUMENTS)
)
def test_an_untouched_field_gives_back_exactly_its_value(case):
    codec, value = case
    form = Form()
    form.put("field", value, codec)
    assert "\r" not in form["field"]
    assert json.dumps(form.get("field", codec)) == json.dumps(value)


@given(st.lists(TEXT, min_size=1))
def test_adding_to_a_list_keeps_its_other_text(items):
    assert LIST.read(LIST.show(items) + ", more") == [*items, "more"]


@pytest.mark.parametrize(
    ("codec", "text", "value"),
    [
        (LIST, "US,DE\nNew Zealand ,\n", ["US", "DE", "New Zealand"]),
        (LIST, "007, 9007199254740993, 1.10, 1e3", ["007", "9007199254740993", "1.10", "1e3"]),
        (LIST, '42, "42", true, 2.5, "a, b"', [42, "42", True, 2.5, "a, b"]),
        (WHOLE, "10,000", 10_000),
        (TIME, "2026-03-01T09:30", "2026-03-01T09:30:00+00:00"),
        (TIME, "2026-03-01 09:30:05.25+02:00", "2026-03-01T07:30:05.250000+00:00"),
        (TIME, "2026-03-01 09:30 UTC", "2026-03-01T09:30:00+00:00"),
        (JSON, "9007199254740993", 9007199254740993),
        (ATTRIBUTES, 'id = 007\nage=3\ntags = ["a"]', {"id": "007", "age": 3, "tags": ["a"]}),
    ],
)
def test_typed_text_is_read(codec, text, value):
    assert json.dumps(codec.read(text)) == json.dumps(value)


@pytest.mark.parametrize(
    ("codec", "text"),
    [
        (NUMBER, "1,5"),
        (NUMBER, "1e999"),
        (WHOLE, "1,5"),
        (LIST, '"open, b'),
        (LIST, " , "),
        (JSON, "NaN"),
        (JSON, "[" * 2_000),
        (TIME, "03/01/2026"),
        (TIME, "0001-01-01T00:00+05:00"),
    ],
)
def test_unclear_text_is_refused(codec, text):
    with pytest.raises(Invalid):
        codec.read(text)


@pytest.mark.parametrize(
    ("value", "shown"),
    [(0, "0%"), (0.0001, "<0.1%"), (33.333, "33.3%"), (99.99, ">99.9%"), (100, "100%")],
)
def test_a_percentage_is_never_rounded_to_none_or_all(value, shown):
    assert formats.percent(value) == shown
