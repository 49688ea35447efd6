"""What a published token can learn, and what it can change."""

import json
import re
from collections import Counter
from contextlib import closing

import httpx
import pytest

from assign.api.endpoints import every_endpoint
from assign.server.rates import Allowances
from assign.services.config.store_settings import StoreSettingsChange, change_settings
from assign.services.config.transaction import Proposed
from tests.support.browsers import SHOP, issue, page_client
from tests.support.events import draw, health, moment, received, sample, sampled_ids, send
from tests.support.servers import Server, answer, unique
from tests.support.stores import Store
from tests.support.waiting import eventually

OPEN = {
    "/v1/assign",
    "/v1/assign/all",
    "/ofrep/v1/evaluate/flags",
    "/ofrep/v1/evaluate/flags/{key}",
    "/v1/events",
    "/v1/exposures",
}
ALLOW = "access-control-allow-origin"
OTHER = {"control": "treatment", "treatment": "control"}


@pytest.fixture
def page(sqlite_server):
    with page_client(sqlite_server) as client:
        yield client


def ask(client, key, user_id="ann", **more):
    body = {"experiment": key, "user_id": user_id, "expose": False} | more
    return answer(client.post("/v1/assign", json=body))


def exposure(decided, user_id="ann", **changes):
    fields = {name: decided[name] for name in ("experiment", "group", "config_version")}
    return fields | {"user_id": user_id, "time": moment()} | changes


def report(client, *exposures):
    return answer(client.post("/v1/exposures", json={"exposures": list(exposures)}))


def event(user_id, id=None, **more):
    return {"id": id or unique(), "user_id": user_id, "time": moment(), "name": "buy"} | more


def codes(receipt):
    return [each["code"] for each in receipt["rejected"]]


def test_every_other_route_refuses_the_token(sqlite_server, page):
    key = sqlite_server.create(public=True)["key"]
    reached = set()
    for endpoint in every_endpoint():
        path = re.sub(r"{\w+}", key, endpoint.path)
        if endpoint.permission and page.request(endpoint.method, path).status_code != 403:
            reached.add((endpoint.method, endpoint.path))
    assert reached == {("POST", path) for path in OPEN}
    for path in ("/v1/config/", "//v1//config", "/v1/config%0A", "/admin/experiments"):
        assert page.get(path).status_code in (302, 303, 403, 404), path


def test_only_listed_origins_can_read_answers_and_errors(sqlite_server):
    server, site = sqlite_server, f"https://{unique()}.example.com"
    issued = issue(server, site.upper() + ":443/", "https://*.preview.example.com")
    assert issued["origins"] == [site, "https://*.preview.example.com"]
    issue(server, SHOP)

    def post(origin, path="/v1/assign/all", token=issued["token"], user_id="ann"):
        headers = {"Authorization": f"Bearer {token}"} | ({"Origin": origin} if origin else {})
        reply = server.admin.post(path, headers=headers, json={"user_id": user_id})
        return reply.status_code, reply.headers.get(ALLOW)

    def preflight(origin, path="/v1/events"):
        asked = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "a,b"}
        return httpx.options(server.url + path, headers={"Origin": origin} | asked, verify=False)

    for origin in (site, "https://pr-7.preview.example.com", None):  # An app sends none.
        assert post(origin) == (200, origin)
    strangers = [site + ".example.net", site + ":8443", site.replace("https", "http"), "null"]
    strangers += ["https://preview.example.com", "https://a.b.preview.example.com"]
    for origin in strangers:
        assert post(origin) == (403, None)
        assert ALLOW not in preflight(origin).headers
    assert post(SHOP) == (403, None)  # Another token lists it.
    assert post(site, user_id="") == (422, site)
    assert post(site, user_id="x" * 20_000) == (413, site)
    assert post(site, "/v1/assign/batch") == (403, site)
    assert post(site, token="wrong") == (401, site)
    assert post(site, token=server.service.token) == (200, None)
    allowed = preflight(site)
    assert (allowed.status_code, allowed.headers[ALLOW]) == (204, site)
    assert allowed.headers["access-control-allow-headers"] == "a,b"
    assert ALLOW not in preflight(site, "/v1/tokens").headers
    answer(server.admin.delete(f"/v1/tokens/{issued['id']}"))
    assert post(site) == (401, None)


@pytest.mark.parametrize(
    ("role", "origin"),
    [("service", SHOP)]
    + [("browser", bad) for bad in ("*", "null", "shop.com", f"{SHOP}/cart", "https://*.com")],
)
def test_origins_that_could_not_work_are_refused(sqlite_server, role, origin):
    body = {"name": "bad", "role": role, "origins": [origin]}
    error = answer(sqlite_server.admin.post("/v1/tokens", json=body), 422)["error"]
    assert error["field"].startswith("origins")


def test_no_answer_tells_a_rule_or_a_private_experiment(sqlite_server, page):
    server, holdout = sqlite_server, unique("secret")
    answer(server.admin.post("/v1/holdouts", json={"key": holdout, "traffic": 30}), 201)
    rule = {"attribute": "secret_plan", "op": "in", "value": ["pro"]}
    rules = {"targeting": [rule], "overrides": {"qa": "control"}, "holdout": holdout, "traffic": 50}
    public = server.create(public=True, **rules)
    private = server.create(key=unique("secret"), holdout=holdout)
    key, reasons = public["key"], set()
    for n, user_id in enumerate(["qa", *map(str, range(80))]):
        attributes = {"secret_plan": "pro"} if n % 2 else {}
        true, told = (ask(c, key, user_id, attributes=attributes) for c in (server.service, page))
        assert told["group"] == true["group"]
        reasons.add((true["reason"], told["reason"]))
    hidden = {(why, "not_enrolled") for why in ("holdout", "not_targeted", "outside_traffic")}
    assert reasons == hidden | {("override", "assigned"), ("assigned", "assigned")}

    context = {"context": {"targetingKey": "qa"}}

    def replies(about):
        record = {"experiment": about, "user_id": "qa", "group": "control", "time": moment()}
        asked = [
            ("/v1/assign", {"experiment": about, "user_id": "qa"}),
            ("/v1/assign/all", {"user_id": "qa"}),
            (f"/ofrep/v1/evaluate/flags/{about}", context),
            (f"/ofrep/v1/evaluate/flags/{about}", {}),
            ("/ofrep/v1/evaluate/flags", context),
            ("/v1/exposures", {"exposures": [record, record | {"group": "none"}]}),
            ("/v1/events", {"events": [record | {"id": "1"}]}),
        ]
        found = (page.post(path, json=body) for path, body in asked)
        text = json.dumps([(r.status_code, r.headers.get("etag"), r.text) for r in found])
        return text.replace(about, "KEY")

    before = replies(key)
    assert not re.search(f"secret|salt|override|TARGETING_M|{public['salt_fingerprint']}", before)
    assert replies(private["key"]) == replies(unique("absent"))
    server.change(private["key"], traffic=10)
    assert replies(key) == before
    found = health(server, private["key"])
    assert (sum(found["users"].values()), found["refused_reports"]) == (0, 0)

    page.post("/v1/assign", json={"experiment": key, "user_id": "member"})
    page.post("/v1/assign/all", json={"user_id": "member"})
    members = server.admin.get(f"/v1/holdouts/{holdout}/exposures")
    assert members.status_code == 200
    assert "member" not in members.text
    member = {"holdout": holdout, "user_id": "member", "group": "held_out", "time": moment()}
    assert codes(report(page, member)) == ["invalid"]
    server.change(key, public=False)
    assert key not in page.post("/v1/assign/all", json={"user_id": "qa"}).text


def test_a_browsers_events_reach_public_experiments_alone(server):
    metric, user = unique("metric"), unique("user")
    goal = {"key": metric, "kind": "count", "event": metric}
    answer(server.admin.post("/v1/metrics", json=goal), 201)
    shared = {"metrics": [{"key": metric}]}
    public, private = (server.create(public=is_so, **shared)["key"] for is_so in (True, False))
    for key in (public, private):
        ask(server.service, key, user, expose=True)
    with page_client(server) as page:
        order = event(user, unique("order"), name=metric)
        widened = event(user, name=metric, only_in=[private, public])
        named = event(user, name=metric, experiment=public)
        assert send(page, [order | {"value": 1e6}, widened, named])["accepted"] == 3
        assert send(page, [named])["accepted"] == 1
    send(server.service, [order])

    def counted(key):
        path = f"/v1/experiments/{key}/results?fresh=true"
        groups = answer(server.admin.get(path))["metrics"][0]["groups"].values()
        ids = [id for group in sampled_ids(sample(server, key)).values() for id in group]
        return sum(group["units"] * (group["mean"] or 0) for group in groups), set(ids)

    own = {f"browser-token:{each['id']}" for each in (order, widened, named)}
    assert counted(public) == (4, own | {order["id"]})
    assert counted(private) == (1, {order["id"]})
    [sender] = health(server, public)["browser_senders"]
    assert (sender["token_name"], sender["exposures"], sender["events"]) == ("storefront", 0, 3)
    assert health(server, private)["browser_senders"] == []

    manifest = draw(server, public)
    assert answer(server.admin.post(f"/v1/draws/{manifest['id']}/claim"))


def units_and_events(server, path):
    groups = answer(server.admin.get(f"{path}/results?fresh=true"))["metrics"][0]["groups"]
    return {name: (g["units"], g["units"] * (g["mean"] or 0)) for name, g in groups.items()}


def test_pages_reach_a_holdout_and_a_unit_that_no_private_experiment_shares(server):
    metric, holdout, unit = unique("metric"), unique("holdout"), unique("device").replace("-", "_")
    goal = {"key": metric, "kind": "count", "event": metric}
    answer(server.admin.post("/v1/metrics", json=goal), 201)
    answer(server.admin.post("/v1/holdouts", json={"key": holdout, "traffic": 50}), 201)
    key = server.create(public=True, unit=unit, holdout=holdout, metrics=[{"key": metric}])["key"]
    sides = Counter()
    with page_client(server) as page:
        for n in range(24):
            visitor, account, device = unique("visitor"), unique("account"), {unit: str(n)}
            if n % 2:
                decided = ask(page, key, visitor, attributes=device, expose=True)
            else:
                fetched = page.post(
                    "/v1/assign/all", json={"user_id": visitor, "attributes": device}
                )
                [decided] = [a for a in answer(fetched)["assignments"] if a["experiment"] == key]
                if decided["group"]:
                    report(page, exposure(decided, visitor, attributes=device))
            sides["included" if decided["group"] else "held_out"] += 1
            sign_up = event(account, name="sign-up", attributes=device)
            send(page, [sign_up, event(visitor, name=metric, attributes=device)])
            send(server.service, [event(account, name=metric)])

    expected = {side: (units, 2 * units) for side, units in sides.items()}
    assert units_and_events(server, f"/v1/holdouts/{holdout}") == expected
    in_groups = units_and_events(server, f"/v1/experiments/{key}").values()
    assert tuple(map(sum, zip(*in_groups, strict=True))) == expected["included"]
    assert received(sample(server, key)) == 3 * sides["included"]


def test_a_browser_cannot_tie_a_user_to_a_private_experiments_unit(server):
    public, private = (server.create(public=p, unit="account_id")["key"] for p in (True, False))
    account, users = {"account_id": unique("acme")}, [unique("user") for _ in range(4)]
    ask(server.service, private, users[0], attributes=account, expose=True)
    with page_client(server) as page:
        decided = ask(page, public, users[1], attributes=account, expose=True)
        assert report(page, exposure(decided, users[2], attributes=account))["accepted"] == 1
        assert send(page, [event(users[3], attributes=account)])["accepted"] == 1
    assert sum(health(server, public)["users"].values()) == 1
    later = [event(user) for user in users]
    send(server.service, later)
    assert [*filter(None, sampled_ids(sample(server, private)).values())] == [[later[0]["id"]]]
    assert received(sample(server, public)) == 2


def test_forged_and_kept_groups_raise_no_alarm(sqlite_server, page):
    server = sqlite_server
    key = server.create(public=True, overrides={"qa": "control"})["key"]
    users = [f"user-{n}" for n in range(20)]
    kept = {user: ask(page, key, user) for user in [*users, "qa"]}
    wrong = OTHER[kept["user-0"]["group"]]
    assert report(page, exposure(kept["user-0"], "user-0", group=wrong))["rejected"] == []
    assert send(page, [event("user-0", experiment=key, group=wrong)])["rejected"] == []
    server.change(key, traffic=1, overrides=[])
    report(page, *(exposure(decided, user) for user, decided in kept.items()))
    found = health(server, key)
    assert sum(found["users"].values()) == len(users)
    assert (found["mismatches"], found["users_in_several_groups"]) == (0, 0)
    assert [(s["code"], s["refused_reports"]) for s in found["refusal_senders"]] == [
        ("wrong_group", 2)
    ]
    assert received(sample(server, key)) == 0
    assert (found["refused_reports"], found["refused_from_browsers"]) == (2, 2)
    report(server.service, exposure(kept["user-0"], "user-0", group="Control"))
    found = health(server, key)
    assert (found["refused_reports"], found["refused_from_browsers"]) == (3, 2)
    # A scrape leaves the experiments out while their health is slow to read.
    series = f'assign_experiment_refused_reports{{experiment="{key}"}}'
    assert eventually(lambda: server.metrics().get(series)) == 1

    revision = server.change(key, traffic=100)["revision"]
    answer(server.admin.post(f"/v1/experiments/{key}/restart", json={"revision": revision}))
    report(page, *(exposure(kept[user], user) for user in users))
    report(page, exposure(ask(page, key)))
    found = health(server, key)
    assert (sum(found["users"].values()), found["mismatches"], found["refused_reports"]) == (
        1,
        0,
        0,
    )
    [sender] = found["browser_senders"]
    assert (sender["exposures"], sender["outdated_exposures"]) == (1, len(users))


def test_reports_must_be_recent_and_small(sqlite_server, page):
    decided = ask(page, sqlite_server.create(public=True)["key"])
    times = [moment(hours * 3_600) for hours in (-23, -25, 1)]
    for receipt in (
        report(page, *(exposure(decided, time=time) for time in times)),
        send(page, [event("ann", time=time) for time in times]),
    ):
        assert (receipt["accepted"], codes(receipt)) == (1, ["too_old", "future_time"])
    assert codes(send(page, [event("ann", "x" * 250), 7])) == ["invalid", "invalid"]
    for events in ([event("ann")] * 101, [event("ann", payload="x" * 70_000)]):
        assert page.post("/v1/events", json={"events": events}).status_code == 413


def test_each_address_and_each_token_has_a_rate(tmp_path):
    rates = {"ASSIGN_BROWSER_ADDRESS_RATE": "10", "ASSIGN_BROWSER_TOKEN_RATE": "30"}
    env = rates | {"ASSIGN_TRUSTED_PROXIES": "127.0.0.1"}
    with Server(tmp_path, env=env) as server, page_client(server) as page:

        def flood(address):
            batch, headers = {"events": [{}] * 100}, {"X-Forwarded-For": address}
            for sent in range(50):
                if (reply := page.post("/v1/events", json=batch, headers=headers)).is_error:
                    assert (reply.headers[ALLOW], reply.headers["retry-after"]) == (SHOP, "2")
                    return sent, answer(reply, 429)["error"]["message"].split()[1]
            return None

        assert flood("2001:db8::1") == (2, "address")
        assert flood("2001:db8::2") == (0, "address")
        assert flood("192.0.2.1") == (2, "address")
        assert [flood(f"192.0.2.{n}") for n in range(2, 8)][-1][1] == "token"
        assert page.post("/v1/assign/all", json={"user_id": "ann"}).status_code == 200
        assert send(server.service, [event("ann") for _ in range(1_000)])["accepted"] == 1_000
        assert len(server.log("browser_rate_limited")) == 1

        token = server.cli("token", "create", "app", "--role", "browser", "--origin", SHOP).stdout
        server.cli("experiment", "create", "shown", "--public", "--group", "a=1")
        server.settle()
        page.headers["Authorization"] = f"Bearer {token.strip()}"
        assert ask(page, "shown")["reason"] == "draft"


@pytest.mark.parametrize("is_assigned_elsewhere", [False, True])
def test_making_an_experiment_public_waits_for_approval(tmp_path, is_assigned_elsewhere):
    with closing(Store(tmp_path)) as store:
        store.create(assigned_elsewhere=is_assigned_elsewhere)
        change_settings(store.database, "test", StoreSettingsChange(require_approval=True))
        with pytest.raises(Proposed):
            store.change(public=True)


def test_an_allowance_grows_back_and_is_not_hoarded():
    allowances = Allowances(rate=10)
    allowances.spend("ann", 200, now=0)
    assert [allowances.covers("ann", 10, now) for now in (0.5, 1)] == [False, True]
    assert [allowances.covers("ann", cost, now=1_000) for cost in (200, 201)] == [True, False]
