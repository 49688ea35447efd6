"""The browser entry and OpenFeature's web provider, in Chromium, on a page of another origin."""

import gzip
import html
import json
import re
import subprocess
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.admin import Tab, person
from tests.support.browsers import Site, issue
from tests.support.events import health, received, sample
from tests.support.node import JS, node_command
from tests.support.servers import HALVES, answer, unique
from tests.support.waiting import eventually

ASKS = "**/v1/assign/all"
# On a loaded machine, the default waits could run out.
PATIENT = {"startTimeoutSeconds": 30, "keptTimeoutSeconds": 30}


class Shop:
    """One visitor's browser, and a public experiment."""

    def __init__(self, server, site, context):
        self.server, self.site, self.context = server, site, context
        self.issued = issue(server, site.origin)
        self.key, self.user = server.create(public=True)["key"], unique("user")
        [self.group] = server.groups(self.key, [self.user])

    def open(self, user=None, page=None, **options):
        """A new load, with the global `client`."""
        page = page or self.context.new_page()
        page.goto(f"{self.site.origin}/shop")
        given = [self.server.url, self.issued["token"], user or self.user, {}, PATIENT | options]
        page.evaluate(
            """async ([url, token, user, attributes, options]) => {
                window.changes = 0;
                options.onChange = () => changes++;
                window.client = await Assign.Client.connect(url, token, user, attributes, options);
            }""",
            given,
        )
        return page

    def read(self, page, **options):
        return page.evaluate("(given) => client.assign(...given)", [self.key, options])

    def run(self, code, key=None):
        """Bundles a snippet as a site's build would. Gives the page, and the first line it logs."""
        code = code.replace("BROWSER_TOKEN", self.issued["token"])
        code = code.replace("https://assign.example.com", self.server.url)
        code = code.replace('"checkout"', json.dumps(key or self.key))
        bundler = [JS / "node_modules/.bin/esbuild", "--bundle", "--format=esm"]
        bundle = subprocess.check_output(bundler, input=code, cwd=JS, text=True)
        # A snippet passes no options, so it is the default that is made patient.
        patient, count = re.subn(r"(startTimeoutSeconds(: \w+)? = )3\b", r"\g<1>30", bundle)
        assert count or "Client.connect" not in code
        self.site.files["/app.js"] = patient
        self.site.files["/app"] = '<script type="module" src="/app.js"></script>'
        page = self.context.new_page()
        with page.expect_console_message(lambda line: line.type == "log") as logged:
            page.goto(f"{self.site.origin}/app")
        return page, logged.value.text

    def counts(self, key=None):
        found = health(self.server, key or self.key)
        assert (found["mismatches"], found["refused_reports"]) == (0, 0)
        return sum(found["users"].values()), received(sample(self.server, key or self.key))


@pytest.fixture(scope="module")
def site():
    node_command()
    with closing(Site()) as started:
        started.files["/ab-assign.min.js"] = (JS / "dist/ab-assign.min.js").read_text()
        started.files["/shop"] = '<script src="/ab-assign.min.js"></script>'
        yield started


@pytest.fixture
def shop(sqlite_server, site, browser):
    errors = []
    with closing(browser.new_context()) as context:
        context.on("weberror", lambda error: errors.append(str(error.error)))
        yield Shop(sqlite_server, site, context)
    assert errors == []


def test_the_entry_is_under_3_kb(site):
    assert len(gzip.compress(site.files["/ab-assign.min.js"].encode())) < 3_000


def test_a_page_converts_as_it_leaves_and_the_results_show_it(shop):
    server, metric = shop.server, unique("bought")
    goal = {"key": metric, "kind": "conversion", "event": metric}
    answer(server.admin.post("/v1/metrics", json=goal), 201)
    server.change(shop.key, metrics=[{"key": metric}])
    asked = []
    shop.context.on("request", lambda request: asked.append(request.url))
    page = shop.open()
    assert shop.read(page, expose=False)["group"] == shop.group
    assert page.evaluate("client.flush()")
    assert [url for url in asked if server.url in url] == [f"{server.url}/v1/assign/all"]
    assert shop.counts() == (0, 0)

    leave = "([key, name]) => { client.assign(key); client.track(name, 59.9); location = '/bye' }"
    with page.expect_navigation():
        page.evaluate(leave, [shop.key, metric])
    page.close()

    eventually(lambda: shop.counts() == (1, 1))
    results = answer(server.admin.get(f"/v1/experiments/{shop.key}/results?fresh=true"))
    figures = results["metrics"][0]["groups"][shop.group]
    assert (figures["units"], figures["mean"]) == (1, 1)


def test_groups_are_kept_for_their_user_and_give_way_to_a_change(shop):
    page = shop.open()
    page.route(ASKS, lambda route: route.abort())
    assert shop.read(shop.open(page=page))["group"] == shop.group
    stranger = shop.read(shop.open("someone-else", page), default="mine")
    assert (stranger["group"], stranger["reason"]) == ("mine", "no_config")

    shop.server.change(shop.key, status="paused")
    held = []
    page.route(ASKS, lambda route: held.append(route))
    assert shop.read(shop.open(page=page, keptTimeoutSeconds=0))["group"] == shop.group
    eventually(lambda: page.evaluate("true") and held)
    held[0].continue_()
    page.wait_for_function("changes === 1")
    assert shop.read(page) == {"group": None, "payload": None, "reason": "paused"}

    page.unroute_all()
    shop.server.change(shop.key, status="stopped", winner="control")
    named = []
    page.on("request", lambda sent: sent.url.endswith("/v1/assign") and named.append(sent))
    shop.open(page=page)
    assert [shop.read(page)["reason"] for _ in range(2)] == ["winner"] * 2

    def staleness():
        listed = answer(shop.server.admin.get("/v1/housekeeping"))["experiments"]
        return {each["key"]: each["stale"] for each in listed}[shop.key]

    eventually(lambda: staleness() == "still_asked_for")
    assert page.evaluate("client.flush()")
    assert len(named) == 1

    shop.server.change(shop.key, status="running")
    assert shop.read(shop.open(page=page))["group"] == shop.group
    issue(shop.server, shop.site.origin)
    answer(shop.server.admin.delete(f"/v1/tokens/{shop.issued['id']}"))
    assert shop.read(shop.open(page=page))["group"] is None


def test_what_two_tabs_record_offline_arrives_once(shop):
    tabs = [shop.open(), shop.open()]
    shop.context.set_offline(True)
    shop.read(tabs[0])
    for tab in tabs:
        tab.evaluate("for (let n = 0; n < 70; n++) client.track('view')")
        assert not tab.evaluate("client.flush()")
    assert shop.counts() == (0, 0)
    for tab in tabs:
        tab.close()
    shop.context.set_offline(False)

    for tab in (shop.open(), shop.open()):
        assert tab.evaluate("client.flush()")
    # What one tab stored reaches another a moment later.
    eventually(lambda: tab.evaluate("client.flush()") and shop.counts() == (1, 140))
    eventually(lambda: tab.evaluate("localStorage.length") == 2)  # The groups, and the skew.


def test_bad_input_and_blocked_storage_throw_nothing_and_lose_nothing_else(shop):
    shop.context.add_init_script(
        "Object.defineProperty(window, 'localStorage', { get() { throw new Error('blocked') } })"
    )
    page = shop.open()
    shop.context.set_offline(True)
    shop.read(page)
    page.evaluate(
        """() => {
            const loop = {};
            loop.loop = loop;
            for (const options of [NaN, { payload: loop }, { payload: "x".repeat(70000) }])
                client.track("bad", options);
            client.track("refused", { id: "" });
            client.track("good");
        }"""
    )
    shop.context.set_offline(False)
    eventually(lambda: shop.counts() == (1, 1))
    assert page.evaluate("client.flush()")
    page.evaluate("client.identify(undefined)")
    assert shop.read(page)["reason"] == "no_config"


def test_openfeatures_provider_counts_only_flags_that_are_read(shop):
    unread = shop.server.create(public=True)["key"]
    numbers = [group | {"payload": 1} for group in HALVES]
    mistyped = shop.server.create(public=True, groups=numbers)["key"]
    outside = shop.server.create(public=True, traffic=0)["key"]
    # A clock that is ahead, and within what the server takes, would put events before exposures.
    shop.context.clock.set_system_time(datetime.now(UTC) + timedelta(minutes=4))
    [code] = [each for each in examples() if "OFREPWebProvider" in each]
    page, group = shop.run(f"{code}\nObject.assign(window, {{ flags, reporter, OpenFeature }})")
    assert [group] == shop.server.groups(shop.key, ["user-42"])
    for key in (mistyped, outside):
        assert page.evaluate("(key) => flags.getStringValue(key, 'mine')", key) == "mine"
    # Until the provider has the next user's flags, it gives the last one's.
    change = """async (key) => {
        const changed = OpenFeature.setContext({ targetingKey: 'b' });
        flags.getStringValue(key, '');
        await changed;
    }"""
    page.evaluate(change, unread)
    assert page.evaluate("reporter.flush()")
    assert shop.counts() == (1, 1)
    assert [shop.counts(key) for key in (unread, mistyped, outside)] == [(0, 0)] * 3

    with page.expect_response(lambda response: response.status == 304):
        page.evaluate("OpenFeature.setContext({ targetingKey: 'b' })")


def examples(language="js"):
    manual = (JS / "../../docs/browsers.md").read_text()
    return re.findall(rf"```{language}\n(.*?)```", manual, re.DOTALL)


def test_the_examples_in_the_docs_run_on_a_clock_that_is_days_off(shop):
    shop.context.clock.set_system_time(datetime.now(UTC) - timedelta(days=3))
    [group] = shop.server.groups(shop.key, ["user-42"])
    [tags] = examples("html")
    assert '<script src="/ab-assign.min.js">' in tags
    inline = re.search(r'"module">(.*)</script>', tags, re.DOTALL)[1]
    assert shop.run(examples()[0])[1] == group
    assert shop.run(shop.site.files["/ab-assign.min.js"] + inline)[1] == group
    eventually(lambda: shop.counts() == (1, 1))


def test_an_owner_opens_an_experiment_to_pages_and_pastes_its_snippets(shop, browser):
    server, admin = shop.server, person(shop.server, "admin")
    rule = {"attribute": "plan", "op": "in", "value": ["</script>'\""]}
    key = server.create(unit="account_id", targeting=[rule])["key"]
    assert "BROWSER_TOKEN" not in admin.get(f"/experiments/{key}/code").text
    with closing((tab := Tab(browser, server, admin)).context):
        tab.page.goto(f"experiments/{key}/code")
        tab.page.get_by_role("link", name="Make it public").click()
        tab.page.get_by_label("Open to browser tokens").select_option("yes")
        for _ in ("preview", "save"):
            with tab.page.expect_navigation():
                tab.page.locator("main button.primary").click()
    assert re.search(
        r"Browsers.*private.*public", admin.get(f"/experiments/{key}/history").text, re.S
    )
    refused = admin.submit("/tokens", name="site", role="browser", origins="shop.example.com")
    assert "with no path" in refused.text
    made = admin.submit("/tokens", name="site", role="browser", origins=f" {shop.site.origin}/, ")
    shop.issued = {"token": re.search(r"assign_\w+_\w{64}", made.text)[0]}

    tab_text = admin.get(f"/experiments/{key}/code").text
    found = re.findall(r"<pre[^>]*><code[^>]*>(.*?)</code>", tab_text, re.DOTALL)
    own, openfeature = [html.unescape(code) for code in found if "BROWSER_TOKEN" in code]
    assert re.match("control|treatment", shop.run(own)[1])
    assert shop.counts(key) == (0, 0)
    assert re.search("control|treatment", shop.run(openfeature)[1])
    eventually(lambda: shop.counts(key) == (1, 0))
    eventually(lambda: "From browsers and apps" in admin.get(f"/experiments/{key}/health").text)
