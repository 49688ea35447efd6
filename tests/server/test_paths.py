"""Paths as clients really join them, and paths that mean nothing."""

import re
from types import SimpleNamespace

import pytest

from tests.support.admin import person
from tests.support.providers import node_provider
from tests.support.servers import answer

ODD_PARTS = ["%00", "a%00b", "%0A", "%ff", "%2F", "%2e%2e", "%", "%F0%9F%99%82", "9" * 400, ""]


@pytest.mark.parametrize("path", ["//healthz", "///readyz", "//v1//experiments"])
def test_repeated_slashes_are_one(sqlite_server, path):
    answer(sqlite_server.admin.get(sqlite_server.url + path))


def test_the_node_provider_takes_a_base_url_that_ends_in_a_slash(sqlite_server):
    key = sqlite_server.create()["key"]
    slashed = SimpleNamespace(url=f"{sqlite_server.url}/", service=sqlite_server.service)
    [found] = node_provider(slashed, [("string", key, "out", {"targetingKey": "u"})])
    assert [found.value] == sqlite_server.groups(key, ["u"])


def test_no_odd_path_is_a_server_error(server):
    paths = answer(server.admin.get("/openapi.json"))["paths"]
    asked = [(method, path) for path in paths for method in paths[path] if "{" in path]
    asked += [("get", f"{path}{{}}") for path in ("/", "/healthz", "/docs/", "/v1/assign/")]
    pages = ["experiments/{}", "layers/{}", "holdouts/{}", "draws/{}", "static/{}", "{}"]
    asked += [("get", f"/admin/{page}") for page in pages]
    visitor, failed = person(server, "editor"), []
    for method, path in asked:
        client = visitor if path.startswith("/admin") else server.admin
        for part in ODD_PARTS:
            url = server.url + re.sub(r"{\w*}", part, path)
            if client.request(method, url, json={"revision": 1}).status_code >= 500:
                failed.append((method, url))
    assert not failed
