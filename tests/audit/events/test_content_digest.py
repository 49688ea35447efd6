from assign.audit.events.event import content_digest, read_event

TIME = "2026-03-01T09:30:00.25+01:00"
GOOD = {"id": "e", "user_id": 7, "time": TIME, "name": "buy", "value": 5, "experiment": "x"}


def test_a_digest_follows_the_content_and_not_its_spelling():
    def digest(**changes):
        return content_digest(read_event(GOOD | changes).content())

    plain = digest(payload={"a": 2})
    assert plain == digest(payload={"a": 2.0, "b": None}, value=5.0, user_id="7", experiment=None)
    assert plain == digest(payload={"a": 2}, time="2026-03-01T08:30:00.250Z", attributes={})
    changes = [{"payload": {"a": "2"}}, {"payload": 0}, {"payload": False}, {}, {"value": 0}]
    assert len({plain, *(digest(**change) for change in changes)}) == 6
