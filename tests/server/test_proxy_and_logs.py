import re

import httpx
import pytest

from assign.errors import Invalid
from assign.server.proxy import see_through_proxy
from assign.settings import Settings, load_settings
from tests.support.servers import answer

FORWARDED = {
    "X-Forwarded-Proto": "https",
    "X-Forwarded-Host": "assign.example",
    "X-Forwarded-For": "192.0.2.66, 203.0.113.5, 10.1.1.1",
}
PASSWORD = "a password for no log"


def ask(method, url, headers=FORWARDED, data=None):
    return httpx.request(method, url, headers=headers, data=data, timeout=30, verify=False)


def submit(server, path, **fields):
    """Sends a form as through a proxy. Returns the form page's cookie, and the answer."""
    page = ask("GET", server.url + path)
    cookie = page.headers["set-cookie"]
    form = fields | {"csrf": re.search(r'name="csrf" value="(\w+)"', page.text)[1]}
    headers = FORWARDED | {"Cookie": cookie.partition(";")[0]}
    return cookie, ask("POST", server.url + path, headers, form)


def wrong_sign_in(server):
    cookie, _ = submit(server, "/admin/sign-in", email="proxied@example.com", password=PASSWORD)
    assert "HttpOnly" in cookie
    assert "SameSite=Lax" in cookie
    return cookie, server.log("sign_in_failed")[-1]["address"]


def test_a_trusted_proxy_gives_the_scheme_and_the_address(configured):
    cookie, address = wrong_sign_in(configured)
    assert (cookie[:7], "; Secure" in cookie, address) == ("__Host-", True, "203.0.113.5")
    redirect = ask("GET", f"{configured.url}/docs")
    assert redirect.headers["location"] == "https://assign.example/docs/"


def test_by_default_no_proxy_is_believed(sqlite_server):
    cookie, address = wrong_sign_in(sqlite_server)
    assert ("Secure" in cookie, address) == (False, "127.0.0.1")
    redirect = ask("GET", f"{sqlite_server.url}/docs")
    assert redirect.headers["location"] == f"{sqlite_server.url}/docs/"


@pytest.mark.parametrize(
    ("peer", "chain", "client"),
    [
        ("192.0.2.1", "203.0.113.5", "192.0.2.1"),
        ("10.0.0.1", "", "10.0.0.1"),
        ("10.0.0.1", "10.9.9.9, 203.0.113.5", "203.0.113.5"),
        ("10.0.0.1", "203.0.113.5, unknown", "10.0.0.1"),
        ("::ffff:10.0.0.1", "203.0.113.5:4711", "203.0.113.5"),
        ("10.0.0.1", "[2001:db8::1]:4711", "2001:db8::1"),
    ],
)
def test_the_client_is_the_nearest_address_that_is_no_trusted_proxy(peer, chain, client):
    environ = {"REMOTE_ADDR": peer, "HTTP_X_FORWARDED_FOR": chain}
    see_through_proxy(environ, Settings(trusted_proxies="10.0.0.0/8"))
    assert environ == {"REMOTE_ADDR": client}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ASSIGN_TRUSTED_PROXIES", "proxy.example"),
        ("ASSIGN_PUBLIC_URL", "assign.example"),
        ("ASSIGN_PUBLIC_URL", "https://example.com/assign"),
    ],
)
def test_a_bad_setting_is_named(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(Invalid, match=name):
        load_settings()


def test_printed_links_have_the_public_address_and_no_secret_is_logged(configured):
    link = re.search(r"https://assign.example(/admin/join)#code=(\S+)", configured.setup_link())
    person = {"email": "first@example.com", "name": "First", "password": PASSWORD}
    _, joined = submit(configured, link[1], code=link[2], **person)
    assert joined.status_code == 303
    invitation = configured.cli("account", "invite", "new@example.com", "--role", "editor")
    assert invitation.stdout.startswith("https://assign.example/admin/join#code=")
    wrong_sign_in(configured)
    token = configured.admin.token
    configured.create(reason=f"pasted {token} by mistake")
    answer(configured.admin.get("/v1/nothing", params={"token": token}), 404)
    logged = str(configured.log())
    assert "config_changed" in logged
    assert "by mistake" not in logged  # Erasure could not reach a reason there.
    session = joined.headers["set-cookie"].partition(";")[0].partition("=")[2]
    assert [secret for secret in (link[2], PASSWORD, token, session) if secret in logged] == []
