"""Walks every route as a reviewer, so a new one is covered as soon as it exists."""

import itertools
import json
import re
from contextlib import closing
from datetime import UTC, datetime
from types import SimpleNamespace

import httpx
import pytest
from flask import Flask, Response

from assign.api import blindness
from assign.api.endpoints import Endpoint, every_endpoint
from assign.api.mounting import mount_api
from assign.services.access import invitations
from assign.services.access.roles import Permission
from assign.services.access.tokens import NewToken, create_token
from assign.services.config.holdouts import NewHoldout, create_holdout
from assign.services.reviews import queue, reports, reviews
from assign.services.reviews.route_guard import Request, Tells, Withheld, guarding
from assign.services.samples.draws import NewDraw, draw_samples
from assign_admin.app import create_admin, mount_admin
from assign_admin.web import blindness as page_blindness
from assign_admin.web.routing import every_page
from tests.support.admin import Visitor, fields
from tests.support.reviews import GROUPS, SAMPLERS, Draw, experiment_with_events
from tests.support.servers import answer
from tests.support.stores import Store

HOST = SimpleNamespace(url="http://localhost")
USERS = [f"usr-{n}" for n in range(24)]
# A review lists its groups, and the list of experiments draws each one's split.
GROUP_LISTS = re.compile(r'"groups":\["\w+","\w+"\]|<title>\w+: 50%</title>')
WHERE = json.dumps([{"attribute": "payload.n", "op": "eq", "value": 3}])


def sign_in(store, app, role):
    invitation = invitations.Invitation(email=f"{role}@example.com", role=role)
    link = invitations.invite(store.database, "test", invitation).url(HOST.url)
    return Visitor(HOST, transport=httpx.WSGITransport(app)).join(link)


class Scene:
    """A blind draw of `judged`, whose events are also in other draws and in `sibling`."""

    def __init__(self, store, more_endpoints=()):
        self.store, database = store, store.database
        groups = [{"key": key, "weight": 1} for key in GROUPS]
        overrides = dict(zip(USERS, itertools.cycle(GROUPS)))
        store.create_metric("paid", "sum")
        # Named so that the walk's keys reach it. It keeps nobody out.
        create_holdout(database, "test", NewHoldout(key="judged", traffic=0))
        shared = {"samplers": SAMPLERS, "metrics": [{"key": "paid"}], "holdout": "judged"}
        judged = store.create("judged", groups=groups, overrides=overrides, **shared)
        store.create("sibling", **shared)
        now = datetime.now(UTC).isoformat()
        served = [
            {"experiment": key, "user_id": user, "group": store.decide(user, key).group}
            for key in ("judged", "sibling")
            for user in [*USERS, *(f"usr-plain-{n}" for n in range(12))]
        ]
        wrong = [{"experiment": "judged", "user_id": "usr-wrong", "group": g} for g in GROUPS]
        store.report([each | {"time": now} for each in served + wrong])
        events = [
            {"id": f"evt-{n}", "user_id": each["user_id"], "time": now, "value": 1 + n}
            | {"payload": {"n": n, "engine": f"secret-{GROUPS.index(each['group'])}"}}
            for n, each in enumerate(served)
            if each["experiment"] == "judged"
        ]
        assert not store.send(events).rejected

        def freeze(key="judged", **settings):
            new, wanted = NewDraw(sampler="uniform"), reviews.ReviewSettings(**settings)
            return reviews.freeze(database, "owner", key, new, wanted).draw_id

        closed, siblings = freeze(), freeze("sibling")
        for draw_id in (closed, siblings):
            store.review(draw_id, limit=4, note="seen")
            reviews.close_review(database, "owner", draw_id)
        self.blind = freeze(hidden_fields=["payload.engine"], reviewers_per_item=2)
        store.review(self.blind, limit=4, note="secret-colleague")
        self.sealed = [self.blind, store.draw(key="judged").id]
        self.draws = [*self.sealed, closed, siblings, freeze(blind=False)]
        seed = draw_samples(database, self.blind).seed
        self.telling = re.compile("|".join([*GROUPS, "evt-", "secret-", judged.salt, seed]))
        self.endpoints = [*every_endpoint(), *more_endpoints]
        store.worker.readiness.start()  # /metrics needs its first figures.
        store.worker.readiness.stop()
        self.app = Flask("assign", static_folder=None)
        mount_api(self.app, store.worker, self.endpoints)
        mount_admin(self.app, store.worker)

    def walk(self, role):
        """The routes that told something. It notes those that answered in `self.served`."""
        self.served, leaks = set(), set()
        for route, response in itertools.chain(self._call_api(role), self._open_pages(role)):
            assert response.status_code < 500, (route, response.text)
            if response.is_success:
                self.served.add(route)
            if self.telling.search(GROUP_LISTS.sub("", response.text)):
                leaks.add(route)
        return leaks

    def _call_api(self, role):
        token = create_token(self.store.database, "test", NewToken(name=role, role=role))
        api = httpx.Client(
            base_url=HOST.url,
            headers={"Authorization": f"Bearer {token.token}"},
            transport=httpx.WSGITransport(self.app),
        )
        values = {"user_id": USERS[0], "where": WHERE, "sampler": "uniform", "verdict": "OK"}
        values |= {"revision": 1, "allow_behind": True, "after": 0, "dialect": "postgres"}
        for endpoint in self._walked(self.endpoints, role, lambda each: each.method):
            body, query = (
                {name: values[name] for name in model.model_fields if name in values}
                if model
                else {}
                for model in endpoint.parameters
            )
            for path in self._paths(endpoint.path, token.actor):
                response = api.request(endpoint.method, path, params=query, json=body)
                yield f"{endpoint.method} {endpoint.path}", response

    def _open_pages(self, role):
        visitor = sign_in(self.store, self.app, role)
        values = {"user_id": USERS[0], "user": USERS[0], "sampler": "uniform"}
        form = values | {"csrf": fields(visitor.get("/account"))["csrf"]}
        rules = create_admin(self.store.worker).url_map.iter_rules()
        pages = [
            (method, rule.rule)
            for rule in rules
            for method in rule.methods - {"HEAD", "OPTIONS"}
            if rule.endpoint != "sign_in.sign_out"
        ]
        for method, rule in self._walked(pages, role, lambda each: each[0]):
            for path in self._paths(rule, f"{role}@example.com"):
                sent = {"params": values} if method == "GET" else {"data": form}
                yield f"{method} /admin{rule}", visitor.request(method, path, **sent)

    def _walked(self, routes, role, method_of):
        """An editor only reads, or they would close the draws."""
        return [route for route in routes if role == "reviewer" or method_of(route) == "GET"]

    def _paths(self, pattern, actor):
        names = re.findall(r"[{<]([\w:]+)[}>]", pattern)
        choices = {"key": ["judged", "sibling"], "sampler": ["uniform", "users"]}
        choices["draw_id"] = self.draws
        for chosen in itertools.product(*(choices.get(name, ["1"]) for name in names)):
            values = dict(zip(names, chosen, strict=True))
            if "item_id" in values and "draw_id" in values:
                values["item_id"] = self._item(values["draw_id"], actor)
            yield re.sub(r"[{<]([\w:]+)[}>]", lambda found, own=values: own[found[1]], pattern)

    def _item(self, draw_id, actor):
        database = self.store.database
        if not reviews.get_review(database, draw_id).closed_at:
            return queue.claim(database, actor, draw_id)
        return reports.verdict_table(database, actor, draw_id)[1][0][0]["item"]


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path)) as opened:
        yield opened


def test_no_route_tells_a_reviewer_a_group_or_ends_the_review(tmp_path, database_url):
    with closing(Store(tmp_path, database_url)) as store:
        scene = Scene(store)
        assert scene.walk("reviewer") == set()
        assert {
            "POST /v1/draws/{draw_id}/claim",
            "GET /v1/experiments",
            "GET /v1/experiments/{key}/health",
            "GET /v1/experiments/{key}/results",
            "GET /v1/experiments/{key}/results/sql",
            "GET /v1/holdouts/{key}/exposures",
            "GET /v1/holdouts/{key}/results",
            "GET /admin/experiments/<key>/results",
            "GET /admin/holdouts/<key>/results",
            "GET /admin/lookup",
            "GET /admin/draws/<draw_id>/items/<item_id>",
        } <= scene.served
        after = reports.read_report(store.database, scene.blind)
        assert (after.review.sealed, after.review.revision, after.looks) == (True, 2, [])


def test_an_editor_is_told_and_is_named_for_it(store):
    scene = Scene(store)
    leaks = scene.walk("editor")
    assert {
        "GET /v1/draws/{draw_id}/estimates",
        "GET /v1/experiments/{key}/explain",
        "GET /v1/history",
        "GET /admin/lookup",
        "GET /admin/experiments/<key>/samples",
    } <= leaks
    looks = {(e.actor, e.opened) for e in reports.read_report(store.database, scene.blind).looks}
    assert {
        ("token:editor", f"GET /v1/draws/{scene.blind}/events"),
        ("token:editor", "GET /v1/experiments/sibling/samples/{sampler}"),
        ("token:editor", "GET /v1/exposures"),
        ("token:editor", "GET /v1/experiments/judged/results"),
        ("editor@example.com", "/admin/lookup"),
        ("editor@example.com", "/admin/experiments/judged/health"),
    } <= looks
    harmless = ("/v1/experiments/judged", "/sibling/health", "/disputes", f"{scene.blind}/report")
    harmless += ("/sibling/results", "/results/sql", "/holdouts/{key}/results")
    assert not [opened for _, opened in looks if opened.endswith(harmless)]


def test_a_new_route_is_refused_and_the_walk_finds_one_that_is_wrongly_let_through(
    store, monkeypatch
):
    def handler(call) -> Response:
        return Response(repr(store.sample(key="judged")))

    paths = ["/v1/new", "/v1/experiments/{key}/new", "/v1/draws/{draw_id}/new", "/v1/let-through"]
    endpoints = [
        Endpoint("GET", path, Permission.READ, lambda call, **_: handler(call), "")
        for path in paths
    ]
    monkeypatch.setitem(blindness.TELLS, "/v1/let-through", Tells.NOTHING)
    monkeypatch.setitem(page_blindness.TELLS, "qa.index", Tells.NOTHING)
    leaks = Scene(store, endpoints).walk("reviewer")
    assert leaks == {"GET /v1/let-through", "GET /admin/experiments/<key>/qa"}

    inline = Endpoint("GET", "/v1/quick", Permission.READ, handler, "", inline=True)
    with pytest.raises(TypeError, match="cannot be inline"):
        mount_api(Flask("assign"), store.worker, [inline])


def test_every_listed_route_exists():
    assert blindness.TELLS.keys() <= {endpoint.path for endpoint in every_endpoint()}
    assert page_blindness.TELLS.keys() <= {page.endpoint for page in every_page()}


def test_a_reviewer_keeps_what_tells_nothing_and_gets_the_rest_back(server, reviewers):
    reviewer, key = reviewers(server)[0], experiment_with_events(server)
    other = experiment_with_events(server)
    draw = Draw(server, key)
    refusal = answer(reviewer.get(f"{draw.path}/events"), 403)["error"]
    assert (refusal["code"], draw.id in refusal["message"]) == ("blind", True)
    assert key in answer(reviewer.get("/v1/experiments"))["withheld"]
    assert reviewer.get(f"/v1/experiments/{other}/health").status_code == 200
    draw.close()
    assert reviewer.get(f"/v1/experiments/{key}/health").status_code == 200
    looks = draw.get("report")["looks"]
    assert [(look["actor"], look["opened"]) for look in looks] == [
        ("token:admin", f"POST /v1/experiments/{key}/draws")
    ]


def test_a_refusal_names_the_draw_that_was_asked_about(store):
    keys = ("one", "other")
    for key in keys:
        store.create(key)
        store.expose(["user"], "2025-03-01T09:00:00Z", key)
    store.send([{"id": "shared", "user_id": "user", "time": "2025-03-01T10:00:00Z"}])
    for key, draw_id in {key: store.draw(key=key).id for key in keys}.items():
        request = Request("reader", "reviewer", "GET /events", Tells.EVENTS, draw_id=draw_id)
        with pytest.raises(Withheld, match=f"{key}.*{draw_id}"), guarding(store.database, request):
            pass


@pytest.mark.parametrize("returns", [False, True])
def test_other_experiments_and_earlier_reports_stay_open(store, returns):
    users = {1: "first", 2: "first" if returns else "second"}
    for key in ("judged", "apart"):
        store.create(key, samplers=SAMPLERS)
    store.send(
        [
            {"id": f"{key}-{day}", "user_id": users[day], "time": f"2025-03-0{day}T10:00:00Z"}
            | {"experiment": key, "group": "control"}
            for key in ("judged", "apart")
            for day in (1, 2)
        ]
    )
    earlier = store.draw(key="judged", last="2025-03-01").id
    store.review(earlier, note="Seen")
    reviews.close_review(store.database, "owner", earlier)
    store.draw(key="judged", first="2025-03-02")
    app = Flask("assign", static_folder=None)
    mount_api(app, store.worker, every_endpoint())
    mount_admin(app, store.worker)
    token = create_token(store.database, "test", NewToken(name="reader", role="reviewer")).token
    for path, status in [
        ("experiments/apart/samples/uniform", 200),
        (f"draws/{earlier}/report", 200),
        (f"draws/{earlier}/report/export", 200),
        (f"draws/{earlier}/report/export?format=xlsx", 403 if returns else 200),
        (f"draws/{earlier}/verdicts", 403 if returns else 200),
        (f"draws/{earlier}", 403),  # A manifest holds the salt.
    ]:
        response = app.test_client().get(f"/v1/{path}", headers={"X-API-Key": token})
        assert response.status_code == status, path
    page = sign_in(store, app, "reviewer").get(f"/draws/{earlier}/report").text
    assert ("Seen" in page, "judged-1" in page) == (True, False)
