"""People who use the admin UI: in a real browser, or over plain HTTP."""

import re
from contextlib import contextmanager
from html.parser import HTMLParser

import httpx
from axe_playwright_python.base import AXE_SCRIPT

from assign.services.access import invitations
from tests.support.servers import unique

PASSWORD = "correct horse battery"
LAPTOP = {"width": 1280, "height": 800}
PHONE = {"width": 390, "height": 844}
# It catches a hang, and tests no speed. Some pages wait for a process that runs at low priority.
WAIT_SECONDS = 60


def invitation_url(server, role, email=None):
    invitation = invitations.Invitation(email=email or f"{unique(role)}@example.com", role=role)
    with server.database() as database:
        return invitations.invite(database, "test", invitation).url(server.url)


class _Fields(HTMLParser):
    """What a browser would send for a page's main forms, left untouched."""

    def __init__(self, html):
        super().__init__()
        self.values, self._textarea, self._select = {}, None, None
        self.feed(html)

    def handle_starttag(self, tag, pairs):
        given = dict(pairs)
        name = given.get("name")
        is_unticked = given.get("type") in ("radio", "checkbox") and "checked" not in given
        if tag == "input" and name and not is_unticked:
            self.values[name] = given.get("value") or ""
        elif tag == "textarea":
            self._textarea = name
        elif tag == "select":
            self._select = name
        elif tag == "option" and ("selected" in given or self._select not in self.values):
            self.values[self._select] = given["value"] or ""

    def handle_data(self, data):
        if self._textarea:
            self.values[self._textarea], self._textarea = data.removeprefix("\n"), None


def fields(response):
    return _Fields(response.text).values


class Visitor(httpx.Client):
    """Keeps cookies, and follows no redirects. Paths are relative to /admin."""

    def __init__(self, server, **options):
        url = f"{server.url}/admin"
        super().__init__(base_url=url, timeout=WAIT_SECONDS, verify=False, **options)

    def submit(self, url, changes=None, **more):
        """Opens the form at `url`, changes some fields and sends it."""
        return self.post(url, data=fields(self.open(url)) | (changes or {}) | more)

    def open(self, url):
        """For a one-time link, it does what the page's script does."""
        page, code = self.get(url), url.partition("#code=")[2]
        return self.post(url, data=fields(page) | {"code": code}) if code else page

    def act(self, url, **data):
        """A POST with a valid CSRF token."""
        return self.post(url, data={"csrf": fields(self.get("/account"))["csrf"]} | data)

    def join(self, url, name="Test Person"):
        assert self.submit(url, name=name, password=PASSWORD).status_code == 303
        return self

    def sign_in(self, email, password=PASSWORD):
        return self.submit("/sign-in", email=email, password=password)


def person(server, role, name="Test Person"):
    """A new account, signed in over HTTP. Its address is in `.email`."""
    visitor = Visitor(server)
    visitor.email = f"{unique(role)}@example.com"
    return visitor.join(invitation_url(server, role, visitor.email), name)


class Tab:
    """A browser tab that notes console errors and requests to other hosts in `.problems`."""

    def __init__(self, browser, server, visitor=None, **options):
        self.context = browser.new_context(
            **{"base_url": f"{server.url}/admin/", "viewport": LAPTOP} | options
        )
        self.context.set_default_timeout(1_000 * WAIT_SECONDS)
        cookies = visitor.cookies.items() if visitor else []
        self.context.add_cookies([{"name": k, "value": v, "url": server.url} for k, v in cookies])
        self.problems = []
        self._home = server.url
        self.page = self.context.new_page()
        self.page.on("console", self._on_console)
        self.page.on("pageerror", lambda error: self.problems.append(str(error)))
        self.page.on("request", self._on_request)

    def _on_console(self, message):
        # Chromium also reports the status of a page that rightly refuses a form.
        refusal = re.search(r"status of 4\d\d", message.text)
        if message.type == "error" and not (refusal and "/static/" not in message.location["url"]):
            self.problems.append(message.text)

    def _on_request(self, request):
        if not request.url.startswith(f"{self._home}/"):
            self.problems.append(f"a request to {request.url}")


@contextmanager
def next_page(page):
    """What is done inside leads to another page, which is then whole and has run its scripts.

    `expect_navigation` would also be content with a script that rewrites the history's entry.
    """
    page.wait_for_load_state()
    with page.expect_event("load"):
        yield


def follow(control):
    """Clicks a link or a button that leads to another page."""
    with next_page(control.page):
        control.click()


def press(page, *keys):
    """The last key leads to another page."""
    with next_page(page):
        for key in keys:
            page.keyboard.press(key)


def check_accessible(page):
    """No serious or critical axe-core finding, and nothing wider than the window."""
    page.wait_for_load_state()
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE_SCRIPT)
    violations = page.evaluate("axe.run({resultTypes: ['violations']}).then(r => r.violations)")
    serious = [
        (violation["id"], [node["html"] for node in violation["nodes"][:3]])
        for violation in violations
        if violation["impact"] in ("serious", "critical")
    ]
    assert not serious, f"{page.url}: {serious}"
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), page.url
