"""The Results tab, a holdout's results, and results in the list and on the Stop page."""

import html
import re
from contextlib import closing
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from uuid import uuid4

import httpx
import msgspec
import pytest
from flask import Flask
from playwright.sync_api import expect

from assign.services.access import invitations
from assign.services.config import holdouts
from assign.services.results import compute_job, phases_and_holdouts, warehouse
from assign.services.reviews import reports, reviews
from assign.services.samples.draws import NewDraw
from assign.store.results.sums_runner import run_sums
from assign_admin.app import mount_admin
from tests.support.admin import LAPTOP, PHONE, Visitor, check_accessible, follow
from tests.support.servers import answer, unique
from tests.support.stores import Store

HOST = SimpleNamespace(url="http://localhost")
NOW = datetime.now(UTC)
GOAL = [{"key": "bought", "role": "goal"}]


def exposures(key, size=400, groups=("control", "treatment"), **attributes):
    """Spread over four days. User n of a group is `KEY-GROUP-n`."""
    return [
        {"experiment": key, "user_id": f"{key}-{group}-{n}", "group": group}
        | {"time": (NOW - timedelta(days=1 + n % 4)).isoformat()}
        | {"attributes": {"country": "US" if n % 3 else "<i>DE"} | attributes}
        for group in groups
        for n in range(size)
    ]


def events(key, name, value=1, **counts):
    """One for each of the first so many users of a group."""
    return [
        {"id": uuid4().hex, "user_id": f"{key}-{group}-{n}", "name": name, "value": value}
        | {"time": (NOW - timedelta(hours=1)).isoformat()}
        for group, count in counts.items()
        for n in range(count)
    ]


def words(response):
    assert response.status_code == 200, response.text
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", response.text)).split())


def test_an_owner_goes_from_an_empty_tab_to_a_kept_decision(sqlite_server, staff, open_page):
    def send(kind, records):
        reply = sqlite_server.service.post(f"/v1/{kind}", json={kind: records})
        assert not answer(reply)["rejected"]

    def check_both_ways():
        for size, scheme in ((PHONE, "dark"), (LAPTOP, "light")):
            page.set_viewport_size(size)
            page.emulate_media(color_scheme=scheme)
            check_accessible(page)

    key = sqlite_server.create(assigned_elsewhere=True, planned_units=1_000)["key"]
    page, event, spend = open_page(sqlite_server, staff("editor")), unique("buy"), unique("spend")
    main = page.locator("main")
    page.goto(f"experiments/{key}")
    follow(page.get_by_role("link", name="Results", exact=True))
    expect(main).to_contain_text("Name a goal to see who won")

    for metric, name, kind in ((event, "<b>Bought", "conversion"), (spend, "Spend", "sum")):
        body = {"key": metric, "name": name, "kind": kind, "event": event}
        answer(sqlite_server.admin.post("/v1/metrics", json=body), 201)
    roles = [{"key": spend, "role": "secondary"}, {"key": event, "role": "goal"}]
    sqlite_server.change(key, metrics=roles, segments=["country"])
    page.reload()
    expect(main).to_contain_text(f"assign load exposures exposures.csv --set experiment={key}")

    send("exposures", exposures(key))
    page.reload()  # It is not reloaded again: the first figures arrive by themselves.
    expect(main).to_contain_text(f"--set name={event}")
    expect(page.locator("#figures[data-awaited]")).to_have_count(0)
    check_accessible(page)

    send("events", events(key, event, control=80, treatment=160))
    send("events", events(key, event, 5_000, treatment=1))
    follow(page.get_by_role("link", name="Refresh"))
    [_, goal] = answer(sqlite_server.admin.get(f"/v1/experiments/{key}/results"))["metrics"]
    interval = "from {low:+.2%} to {high:+.2%}".format(**goal["comparisons"]["treatment"])
    sentence = f"Ship it: treatment raises <b>Bought by 100.00% ({interval})."
    expect(page.get_by_role("heading", name=sentence)).to_be_visible()
    goals = page.get_by_role("region", name="Goals")
    for shown in ("20.00% 80 of 400", "40.00% 160 of 400", "Better"):
        expect(goals).to_contain_text(shown)
    expect(goals.get_by_role("img", name=f"+100.00%, {interval}")).to_be_visible()
    expect(page.get_by_role("region", name="Exploratory")).to_contain_text("One user holds 97%")
    expect(page.get_by_role("img", name="The lift of <b>Bought over time")).to_be_visible()
    expect(page.get_by_role("region", name="Segments")).to_contain_text("<i>DE268 users")
    expect(main).to_contain_text("The plan was changed after the start")
    check_both_ways()
    follow(page.get_by_role("navigation", name="Metric").get_by_role("link", name="Spend"))
    expect(page.get_by_role("region", name="Each group's Spend")).to_contain_text("5,001")

    page.goto(f"experiments?q={key}")
    expect(main).to_contain_text("treatment +100.00%")
    follow(page.get_by_role("link", name="Ship it"))
    follow(page.get_by_role("link", name="Stop and ship"))
    expect(page.get_by_role("heading", name=sentence)).to_be_visible()
    expect(page.get_by_role("radio", name="treatment")).to_be_checked()
    check_both_ways()
    page.get_by_label("Decision").fill("It sells.")
    follow(page.get_by_role("button", name="Stop"))
    expect(main).to_contain_text("It sells.")

    send("events", events(key, event, control=160))
    page.goto(f"experiments/{key}/results/refresh")
    expect(main).to_contain_text(f"They said: {sentence}")
    expect(goals).not_to_contain_text("80 of 400")
    follow(page.get_by_role("link", name="Kept at the stop"))
    expect(goals).to_contain_text("80 of 400")


@pytest.fixture
def store(tmp_path):
    """With the metric `bought`, and the admin UI in this process: `store.visitor(role)`."""

    def visitor(role):
        invitation = invitations.Invitation(email=f"{role}@example.com", role=role)
        link = invitations.invite(opened.database, "test", invitation).url(HOST.url)
        return Visitor(HOST, transport=httpx.WSGITransport(app)).join(link)

    with closing(Store(tmp_path)) as opened:
        app, opened.visitor = Flask("assign", static_folder=None), visitor
        mount_admin(app, opened.worker)
        opened.create_metric("bought")
        yield opened


def refreshed(visitor, path):
    return words(visitor.get(f"{path}/results/refresh", follow_redirects=True))


def add_win(store, key="shop", **settings):
    store.create(key, assigned_elsewhere=True, **{"metrics": GOAL} | settings)
    store.report(exposures(key))
    store.send(events(key, "bought", control=80, treatment=240))


def test_an_alarm_takes_every_verdict_from_the_pages_at_once(store):
    add_win(store, segments=["country"])
    editor = store.visitor("editor")
    assert "being computed" in words(editor.get("/experiments/shop/results"))
    assert "Looks better" in refreshed(editor, "/experiments/shop")
    store.report(exposures("shop", 1_200, ["control"]))
    for path in ("/experiments/shop/results", "/experiments/shop/stop", "/experiments"):
        shown = words(editor.get(path))
        assert "No verdict" in shown
        assert not re.findall(r"Ship it|and ship|Better|Looks better", shown), path


def test_a_blind_review_is_kept_from_the_tab_the_list_and_the_stop_page(store):
    add_win(store)
    store.results("shop")
    editor, reviewer = store.visitor("editor"), store.visitor("reviewer")
    assert "treatment +200.00%" in words(reviewer.get("/experiments"))
    settings = NewDraw(sampler="uniform", size=5), reviews.ReviewSettings()
    draw_id = reviews.freeze(store.database, "owner", "shop", *settings).draw_id

    for path in ("results", "results/refresh", "results?at=stop"):
        assert reviewer.get(f"/experiments/shop/{path}").status_code == 403
    listed = words(reviewer.get("/experiments"))
    assert ("Blind review" in listed, "Ship it" in listed) == (True, False)
    for path in ("/experiments", "/experiments/shop", "/experiments/shop/stop"):
        assert "200.00%" not in words(editor.get(path))
    assert reports.read_report(store.database, draw_id).looks == []
    assert "now names you" in words(editor.get("/experiments/shop/results"))
    [look] = reports.read_report(store.database, draw_id).looks
    assert look.opened == "/admin/experiments/shop/results"


def test_an_earlier_phase_keeps_its_figures_and_offers_no_stop(store):
    add_win(store)
    uneven = [{"key": "control", "weight": 1}, {"key": "treatment", "weight": 3}]
    store.change("shop", groups=uneven, confirm_moves=True)
    editor, path = store.visitor("editor"), "/experiments/shop/results"
    assert "No users have been exposed in this phase" in words(editor.get(path))
    earlier = words(editor.get(f"{path}/refresh?phase=1&by=gone", follow_redirects=True))
    assert ("240 of 400" in earlier, "Stop and ship" in earlier) == (True, False)
    assert [editor.get(f"{path}?phase={n}").status_code // 100 for n in (-1, 3)] == [4, 4]


def test_figures_that_have_no_lift_say_why(store):
    store.create_metric("balance", "sum", better="lower")
    store.create_metric("came-back", delay_seconds=30 * 86_400)
    store.create_metric("seen")
    named = [{"key": key, "role": "guardrail"} for key in ("balance", "came-back", "seen")]
    add_win(store, metrics=named)
    store.send(events("shop", "balance", -2, control=100, treatment=200))
    store.send(events("shop", "seen", control=400, treatment=400))
    store.create("alone", groups=[{"key": "all", "weight": 1}], metrics=GOAL, unit="account_id")
    store.report(exposures("alone", 1, ["all"], account_id="a"))
    editor = store.visitor("editor")
    shown = refreshed(editor, "/experiments/shop")
    for expected in (
        "No lift: a mean is not above 0 −0.5 from",
        "No user's window has closed for came-back",
        "Every user has the event of seen",
        "Choose a goal",
    ):
        assert expected in shown
    alone = refreshed(editor, "/experiments/alone")
    assert ("Nothing to compare" in alone, "1 account has been exposed" in alone) == (True, True)
    assert "Accounts needed" in words(editor.get("/calculator?unit=account_id"))


def test_a_warehouses_figures_are_marked_and_cannot_be_refreshed_here(store):
    add_win(store)
    with store.database.read() as connection:
        subject = phases_and_holdouts.find_subject(
            connection, phases_and_holdouts.Address("experiment", "shop")
        )
        question = compute_job.read_setting(connection, subject).question
    rows = msgspec.to_builtins(run_sums(store.database, question))
    warehouse.load_sums(store.worker, "shop", warehouse.LoadedSums(rows=rows))
    shown = words(store.visitor("editor").get("/experiments/shop/results"))
    assert [each in shown for each in ("From your warehouse", "240 of 400", "Refresh")] == [
        True,
        True,
        False,
    ]


def test_a_holdout_compares_its_two_sides(store):
    holdouts.create_holdout(store.database, "test", holdouts.NewHoldout(key="year", traffic=50))
    editor = store.visitor("editor")
    assert "No experiment uses it yet" in words(editor.get("/holdouts/year/results"))
    store.create("shop", holdout="year", metrics=GOAL)
    assert "It has no members yet" in words(editor.get("/holdouts/year/results"))
    members = exposures("year", groups=["held_out", "included"])
    store.report([each | {"experiment": None, "holdout": "year"} for each in members])
    store.send(events("year", "bought", held_out=80, included=240))
    shown = refreshed(editor, "/holdouts/year")
    assert ("They help" in shown, "80 of 400" in shown, "240 of 400" in shown) == (True,) * 3
