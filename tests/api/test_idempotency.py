"""Requests with an `Idempotency-Key`, sent more than once."""

from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.reviews import experiment_with_events
from tests.support.servers import HALVES, answer, unique


def keyed():
    return {"Idempotency-Key": unique()}


def tokens_named(server, name):
    return [t for t in answer(server.admin.get("/v1/tokens"))["tokens"] if t["name"] == name]


def at_once(server, method, path, body):
    """The one answer that six copies get, of which five say that they are repeats."""
    client, headers = server.admin, keyed()
    with ThreadPoolExecutor(6) as pool:
        replies = list(
            pool.map(lambda _: client.request(method, path, json=body, headers=headers), range(6))
        )
    assert len({(reply.status_code, reply.text) for reply in replies}) == 1
    assert replies[0].is_success, replies[0].text
    assert sum("idempotent-replayed" in reply.headers for reply in replies) == 5
    return replies[0]


def test_copies_sent_at_once_are_done_once(server):
    name, key = unique(), unique()
    at_once(server, "POST", "/v1/tokens", {"name": name, "role": "service"})
    assert len(tokens_named(server, name)) == 1
    new = {"key": key, "status": "running", "groups": HALVES}
    assert at_once(server, "POST", "/v1/experiments", new).status_code == 201
    at_once(server, "PATCH", f"/v1/experiments/{key}", {"revision": 1, "traffic": 50})
    at_once(server, "POST", f"/v1/experiments/{key}/restart", {"revision": 2})
    assert answer(server.admin.get(f"/v1/experiments/{key}"))["revision"] == 3
    at_once(server, "POST", "/v1/layers", {"key": key})
    assert at_once(server, "DELETE", f"/v1/layers/{key}", None).status_code == 204
    draws = f"/v1/experiments/{experiment_with_events(server)}/draws"
    at_once(server, "POST", draws, {"sampler": "uniform"})
    assert len(answer(server.admin.get(draws))["draws"]) == 1


def test_a_key_belongs_to_one_request_of_one_token(sqlite_server):
    server, headers, body = sqlite_server, keyed(), {"name": unique(), "role": "service"}
    first = answer(server.admin.post("/v1/tokens", json=body, headers=headers), 201)
    changed = server.admin.post("/v1/tokens", json=body | {"role": "admin"}, headers=headers)
    assert answer(changed, 422)["error"]["code"] == "key_reused"
    other = server.client("admin").post("/v1/tokens", json=body, headers=headers)
    assert answer(other, 201)["token"] != first["token"]
    same_token = headers | {"X-API-Key": server.admin.token}
    assert httpx.post(f"{server.url}/v1/tokens", json=body, headers=same_token).json() == first


def test_a_request_that_saves_nothing_leaves_its_key_free(sqlite_server):
    server, headers = sqlite_server, keyed()
    path = f"/v1/experiments/{server.create()['key']}"
    answer(server.admin.post(f"{path}/preview", json={"traffic": 5}, headers=headers))
    answer(server.admin.patch(path, json={"revision": 9, "traffic": 5}, headers=headers), 409)
    answer(server.admin.patch(path, json={"revision": 1, "traffic": 5}, headers=headers))


@pytest.mark.parametrize("key", ["", "k" * 256])
def test_a_key_of_no_or_too_many_characters_is_refused(sqlite_server, key):
    reply = sqlite_server.admin.post("/v1/layers", json={}, headers={"Idempotency-Key": key})
    assert answer(reply, 422)["error"]["field"] == "Idempotency-Key"


def test_the_store_does_not_hold_the_secret_that_a_retry_gets(sqlite_server):
    request = {"json": {"name": unique(), "role": "service"}, "headers": keyed()}
    token = answer(sqlite_server.admin.post("/v1/tokens", **request), 201)["token"]
    assert answer(sqlite_server.admin.post("/v1/tokens", **request), 201)["token"] == token
    assert token[-64:].encode() not in (sqlite_server.data_dir / "assign.db").read_bytes()


def test_a_retry_does_not_bring_back_an_erased_user(sqlite_server):
    server, user = sqlite_server, unique("user")
    overrides = [{"user_id": user, "group": "control"}]
    body = {"key": unique(), "groups": HALVES, "overrides": overrides}
    request = {"json": body, "headers": keyed()}
    assert user in server.admin.post("/v1/experiments", **request).text
    answer(server.admin.post("/v1/erasures", json={"user_id": user}), 201)
    retry = server.admin.post("/v1/experiments", **request)
    assert answer(retry, 409)["error"]["code"] == "already_done"


def test_the_document_offers_the_header_wherever_something_is_saved(sqlite_server):
    paths = answer(sqlite_server.admin.get("/openapi.json"))["paths"]
    without = [
        path
        for path, operations in paths.items()
        for method, operation in operations.items()
        if method != "get" and "Idempotency-Key" not in [p["name"] for p in operation["parameters"]]
    ]
    assert all(path.startswith(("/v1/assign", "/ofrep/")) for path in without), without
