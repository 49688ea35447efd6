import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from assign.audit.events.event import Event, read_event
from assign.services.ingest.batches import batch_items, read_valid_events

FIELDS = Event.__struct_fields__
TIME = "2026-03-01T09:30:00.25+01:00"
GOOD = {"id": "e", "user_id": 7, "time": TIME, "name": "buy", "value": 5, "experiment": "x"}
ODD = [None, True, 0, -1, 1.0, 2**60, 2**64 + 1, 10**255, -(10**255), 10**400]
ODD += [float("nan"), -float("inf"), "", "é", "\0", "\ud800", "\udc00\ud800", "😀" * 200]
ODD += ["x" * 201, "x" * 257, [], {}, {"a": "\0"}, {"\ud800": 1}, {"a": [1.5, 2**64 + 1]}]
ODD += [f"{TIME}\0{TIME}", TIME[:-6], "2026-02-30T00:00:00Z", "2026-03-01T00:00:00+24:00"]
ODD += ["2026-03-01t00:00:00z", "1969-03-01T00:00:00Z", TIME + "\n", "2026-03-01T00:00:60Z"]
ODD += ["2026-03-01T23:59:59.9999999Z", json.loads("[" * 30 + "]" * 30), "x" * 200_000]


def agree(body):
    """`repr` tells 5 from 5.0. The slow reader raises if the quick one let something bad by."""
    usual = read_valid_events(body)
    assert usual is None or repr(usual) == repr(list(map(read_event, batch_items(body, "events"))))
    return usual is not None


def body_of(events, **options):
    return json.dumps({"events": events}, **options).encode(errors="surrogatepass")


def with_field(text):
    return body_of([GOOD]).replace(b"}]", b", %b}]" % text.encode())


@pytest.mark.parametrize("escaped", [True, False])
def test_the_quick_reader_accepts_only_what_the_slow_one_does(escaped):
    accepted = [
        agree(body_of([GOOD, GOOD | {field: odd}], ensure_ascii=escaped))
        for field in (*FIELDS, "other")
        for odd in ODD
    ]
    assert 30 < sum(accepted) < len(accepted) / 2


@settings(max_examples=200)
@given(st.lists(st.dictionaries(st.sampled_from(FIELDS), st.sampled_from(ODD), max_size=2)))
def test_the_two_readers_agree_on_mixed_batches(changes):
    agree(body_of([GOOD | change for change in changes]))


@settings(max_examples=500)
@given(
    st.from_regex(r"-?(0|[1-9][0-9]{0,24})(\.[0-9]{1,24})?([eE][+-]?[0-9]{1,2})?", fullmatch=True)
)
def test_the_two_readers_round_a_number_alike(number):
    """One bit of difference in a value would give one event two ranks."""
    assert agree(with_field(f'"value": {number}, "payload": {number}'))


@pytest.mark.parametrize(
    "body",
    [
        body_of([GOOD] * 10_001),
        body_of([GOOD]) + b"{}",
        body_of([GOOD]).replace(b"]}", b'], "other": 1}'),
        body_of([GOOD]).replace(b"buy", b"\xff"),
        with_field('"experiment": null, "group": "a"'),
        with_field('"payload": 1e999'),
        with_field('"payload": ' + "9" * 5_000),
        with_field('"payload": ' + "[" * 100_000),
    ],
    ids=lambda body: repr(body[-30:]),
)
def test_a_bad_body_is_left_to_the_slow_reader(body):
    assert read_valid_events(body) is None
