import json

import pytest

from assign.api.endpoints import MAX_BATCH_BODY_BYTES, MAX_BODY_BYTES
from tests.support.faults import half_sent
from tests.support.servers import HALVES, answer, unique

LIMITS = [
    ("/v1/assign", MAX_BODY_BYTES),
    ("/v1/experiments", MAX_BODY_BYTES),
    ("/v1/assign/batch", MAX_BATCH_BODY_BYTES),
]


def chunked(body):
    return (body[start : start + 50_000] for start in range(0, len(body), 50_000))


@pytest.mark.parametrize("frame", [bytes, chunked])
@pytest.mark.parametrize(("path", "limit"), LIMITS)
def test_a_body_is_read_whole_up_to_its_limit_and_refused_past_it(
    sqlite_server, path, limit, frame
):
    # Cut short, this would still be valid JSON.
    at_limit = sqlite_server.admin.post(path, content=frame(b"{}".ljust(limit)))
    assert "is required" in answer(at_limit, 422)["error"]["message"]
    past = sqlite_server.admin.post(path, content=frame(b"{}".ljust(limit + 1)))
    assert f"{limit:,} bytes" in answer(past, 413)["error"]["message"]


def test_a_huge_body_is_refused_before_it_is_sent(sqlite_server):
    with half_sent(sqlite_server, "/v1/assign", 10**12) as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_stalled_senders_hold_up_nobody_and_are_cut_off(sqlite_server):
    kinds = [("/v1/assign", 100), ("/v1/experiments", 100), ("/v1/assign/batch", 100_000)]
    stalled = [half_sent(sqlite_server, *kind) for kind in kinds * 20]
    key = sqlite_server.create()["key"]
    assert sqlite_server.groups(key, ["user"]) != [None]
    for connection in stalled:
        with connection:
            assert connection.recv(100).startswith(b"HTTP/1.1 408")


@pytest.mark.parametrize("depth", [40, 2_000, 100_000])
@pytest.mark.parametrize("path", [path for path, _ in LIMITS])
def test_deep_nesting_is_refused(sqlite_server, path, depth):
    body = (
        '{"experiment": "a", "user_id": 1, "attributes": {"a": ' + "[" * depth + "]" * depth + "}}"
    )
    assert answer(sqlite_server.admin.post(path, content=body), 400)["error"]["code"] == "too_deep"


def test_a_payload_at_the_depth_limit_can_be_read_back(sqlite_server):
    payload = json.loads("[" * 29 + "]" * 29)
    key = sqlite_server.create(groups=[HALVES[0] | {"payload": payload}])["key"]
    assert (
        payload == answer(sqlite_server.admin.get(f"/v1/experiments/{key}"))["groups"][0]["payload"]
    )
    sqlite_server.change(key, status="archived")


def test_millions_of_tiny_values_are_refused(sqlite_server):
    reply = sqlite_server.service.post(
        "/v1/assign/batch", content=b"[" + b"{}," * 2_000_000 + b"0]"
    )
    assert "commas and opening brackets" in answer(reply, 413)["error"]["message"]


@pytest.mark.parametrize("body", [b"", b"{", b"\xff\xfe\xfd", b"[]", b"null", b"9" * 5_000])
@pytest.mark.parametrize("path", [path for path, _ in LIMITS])
def test_a_body_that_is_no_json_object_is_refused(sqlite_server, path, body):
    reply = sqlite_server.admin.post(path, content=body)
    assert reply.status_code in (400, 422)
    assert "JSON" in reply.json()["error"]["message"]


@pytest.mark.parametrize("value", ["NaN", "1e999", '"\\u0000"', '"\\udc00"', '{"\\udc00": 1}'])
def test_a_payload_that_could_not_be_written_back_is_refused(server, value):
    body = f'{{"key": "{unique()}", "groups": [{{"key": "a", "weight": 1, "payload": {value}}}]}}'
    refusal = answer(server.admin.post("/v1/experiments", content=body), 422)
    assert refusal["error"]["field"] == "groups[0].payload"


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("GET", "/v1/nothing", 404),
        ("GET", "/v1/assign", 405),
        ("PUT", "/v1/experiments", 405),
        ("GET", "/v1/experiments/%00", 404),
        ("GET", "/v1/experiments/%ff%fe", 404),
        ("GET", "/v1/history?key=%00", 422),
    ],
)
def test_routing_errors_have_the_same_shape(server, method, path, status):
    assert answer(server.admin.request(method, path), status)["error"].keys() >= {"code", "message"}
