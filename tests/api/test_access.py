import re

import httpx
import pytest

from assign.api.endpoints import every_endpoint
from tests.support.servers import answer

PUBLIC = {"/healthz", "/readyz"}
FOR_SERVICES = r"/v1/(assign.*|config.*|events|exposures|clients|asks)|/ofrep/.*"
# Beyond reading: what a reviewer may send.
FOR_REVIEWERS = r".*/(experiments/{key}/preview|claim|verdict)"


def is_allowed(role, endpoint):
    """The policy, stated apart from the permissions that the endpoints declare."""
    is_service_call = re.fullmatch(FOR_SERVICES, endpoint.path) and (
        endpoint.method == "POST" or endpoint.path.startswith("/v1/config")
    )
    if role == "service":
        return bool(is_service_call)
    if endpoint.path.startswith(("/v1/tokens", "/v1/erasures", "/v1/webhooks")):
        return role == "admin"
    if (endpoint.method, endpoint.path) == ("PATCH", "/v1/settings"):
        return role == "admin"
    if endpoint.path.startswith(("/v1/proposals", "/v1/export")):
        return role != "reviewer"
    if role == "reviewer":
        reads = endpoint.method == "GET" or re.fullmatch(FOR_REVIEWERS, endpoint.path)
        return bool(reads) and not is_service_call and "/disputes" not in endpoint.path
    return True


def send(client, endpoint):
    return client.request(endpoint.method, re.sub(r"{\w+}", "absent", endpoint.path))


@pytest.mark.parametrize("role", ["service", "reviewer", "editor", "admin"])
def test_each_role_reaches_its_own_endpoints_and_no_others(sqlite_server, role):
    client = sqlite_server.client(role)
    for endpoint in every_endpoint():
        if endpoint.path not in PUBLIC:
            response = send(client, endpoint)
            allowed = response.status_code not in (401, 403)
            assert allowed == is_allowed(role, endpoint), (endpoint.method, endpoint.path)


@pytest.mark.parametrize("header", ["", "Bearer", "Bearer wrong", "Basic abc", b"Bearer \xff"])
def test_only_the_health_checks_work_without_a_token(sqlite_server, header):
    with httpx.Client(base_url=sqlite_server.url, headers={"Authorization": header}) as client:
        for endpoint in every_endpoint():
            expected = 200 if endpoint.path in PUBLIC else 401
            assert send(client, endpoint).status_code == expected, endpoint.path


def test_a_token_is_stored_hashed_and_can_be_revoked(server):
    issued = answer(server.admin.post("/v1/tokens", json={"name": "web", "role": "service"}), 201)
    headers = {"Authorization": f"Bearer {issued['token']}"}
    assert server.admin.get("/v1/config", headers=headers).status_code == 200
    with server.database() as database, database.read() as connection:
        stored = [
            connection.exec_driver_sql(f"SELECT * FROM {t}").all() for t in ("tokens", "changes")
        ]
    kept = str([[tuple(row) for row in rows] for rows in stored]) + str(server.log())
    assert issued["id"] in kept
    assert issued["token"] not in kept + server.admin.get("/v1/tokens").text

    assert answer(server.admin.delete(f"/v1/tokens/{issued['id']}"))["revoked_at"]
    assert server.admin.get("/v1/config", headers=headers).status_code == 401
