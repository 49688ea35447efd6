from hypothesis import given, settings
from hypothesis import strategies as st

from assign.audit.event_columns import read_usual_events
from assign.audit.events import Event, content_digest, read_event

TIME = "2026-03-01T09:30:00.25+01:00"
GOOD = {"id": "e", "user_id": 7, "time": TIME, "name": "buy", "value": 5, "experiment": "x"}
ODD = [None, True, 0, -1, 1.0, 2**60, 10**255, -(10**255), 10**400, float("nan"), -float("inf")]
ODD += ["", "é", "\0", "\ud800", "x" * 201, "x" * 257, [], {}, {"a": "\0"}, {"a": [1.5]}]
ODD += [f"{TIME},{TIME}", TIME[:-6], "2026-02-30T00:00:00Z", "2026-03-01T00:00:00+24:00"]
ODD += ["2026-03-01t00:00:00z", "1969-03-01T00:00:00Z", TIME + "\n"]


def agree(items):
    """`repr` tells 5 from 5.0. `read_event` raises if the columns let something bad through."""
    usual = read_usual_events(items)
    assert usual is None or repr(usual) == repr([read_event(item) for item in items])
    return usual is not None


def test_reading_by_column_accepts_only_what_reading_one_by_one_does():
    accepted = [
        agree([GOOD, GOOD | {field: odd}]) for field in (*Event._fields, "other") for odd in ODD
    ]
    assert 30 < sum(accepted) < len(accepted) / 2


@settings(max_examples=200)
@given(st.lists(st.dictionaries(st.sampled_from(Event._fields), st.sampled_from(ODD), max_size=2)))
def test_the_two_readers_agree_on_mixed_batches(changes):
    agree([GOOD | change for change in changes])


def test_a_digest_follows_the_content_and_not_its_spelling():
    def digest(**changes):
        return content_digest(read_event(GOOD | changes).content())

    plain = digest(payload={"a": 2})
    assert plain == digest(payload={"a": 2.0, "b": None}, value=5.0, user_id="7", experiment=None)
    assert plain == digest(payload={"a": 2}, time="2026-03-01T08:30:00.250Z", attributes={})
    changes = [{"payload": {"a": "2"}}, {"payload": 0}, {"payload": False}, {}, {"value": 0}]
    assert len({plain, *(digest(**change) for change in changes)}) == 6
