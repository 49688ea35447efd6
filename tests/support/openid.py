"""A real OpenID provider, and a site whose people come from it. Both are behind HTTPS proxies.

with SignOn(folder) as site, Server(folder / "a", env=site.env) as server:
    site.proxy.upstreams.append(server.port)
    editor = site.person("editor")  # a Visitor, signed in
"""

import json
import subprocess
from pathlib import Path

import httpx

from tests.support.admin import WAIT_SECONDS, Visitor
from tests.support.https_proxy import HttpsProxy, write_certificate
from tests.support.node import JS, node_command
from tests.support.ports import free_port
from tests.support.servers import unique

CLIENT = {"client_id": "assign", "client_secret": "only-for-tests"}


class SignOn:
    def __init__(self, folder):
        command = node_command(Path(__file__).with_name("openid_provider.mjs"))
        certificate, self._port = write_certificate(folder / "loopback.pem"), free_port()
        # To a browser, the two hosts are different sites.
        self.proxy, self.provider = HttpsProxy(certificate), HttpsProxy(certificate, "localhost")
        self.provider.upstreams.append(self._port)
        self.url, self._users = self.proxy.url, {}
        client = json.dumps(CLIENT | {"redirect_uris": [f"{self.url}/admin/sso/callback"]})
        self._process = subprocess.Popen(
            [*command, str(self._port), self.provider.url, client],
            cwd=JS,
            stdout=subprocess.PIPE,
            text=True,
        )
        assert "listening\n" in self._process.stdout
        self.env = {
            "ASSIGN_PUBLIC_URL": self.url,
            "ASSIGN_TRUSTED_PROXIES": "127.0.0.1",
            "ASSIGN_OIDC_ISSUER": self.provider.url,
            "ASSIGN_OIDC_CLIENT_ID": CLIENT["client_id"],
            "ASSIGN_OIDC_CLIENT_SECRET": CLIENT["client_secret"],
            "ASSIGN_OIDC_ADMIN_GROUPS": "admins",
            "ASSIGN_OIDC_EDITOR_GROUPS": "Growth Team, editors",
            "ASSIGN_OIDC_REVIEWER_GROUPS": "reviewers",
            "REQUESTS_CA_BUNDLE": str(certificate),
        }

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._process.kill()
        self._process.communicate()
        self.proxy.close()
        self.provider.close()

    def control(self, **changes):
        """Sets `forged`, `isForgedByStranger` or `hangs`; `rotate=True` replaces its only key."""
        url = f"http://127.0.0.1:{self._port}/control"
        httpx.post(url, json=changes, timeout=WAIT_SECONDS, verify=False).raise_for_status()

    def user(self, subject=None, **claims):
        """Adds a user to the provider, or changes one. Gives their subject."""
        subject = subject or unique("user")
        usual = {"email": f"{subject}@example.com", "email_verified": True, "name": "Test Person"}
        self._users[subject] = self._users.get(subject, usual) | claims
        self.control(users=self._users)
        return subject

    def way_back(self, visitor, subject):
        """Signs in at the provider, and gives the address to which it sends the visitor back."""
        response = visitor.get("/sso")
        while not (url := str(response.next_request.url)).startswith(self.url):
            is_form = "/interaction/" in url
            response = visitor.post(url, data={"user": subject}) if is_form else visitor.get(url)
        return url

    def sign_in(self, subject):
        """A new Visitor, with the site's last answer in `.answer`."""
        visitor = Visitor(self)
        visitor.subject, visitor.email = subject, self._users[subject]["email"]
        visitor.answer = visitor.get(self.way_back(visitor, subject))
        return visitor

    def person(self, role):
        visitor = self.sign_in(self.user(groups=[f"{role}s"]))
        assert visitor.answer.status_code == 303, visitor.answer.text
        return visitor
