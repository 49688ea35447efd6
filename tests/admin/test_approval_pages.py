"""An editor promotes an experiment from staging, and another approves it."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.admin import PHONE, check_accessible, fields, follow, next_page, person
from tests.support.servers import Server, answer, unique


@pytest.fixture(scope="module")
def production(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("production")) as server:
        server.create(key="live", traffic=5)
        server.root, server.ann, server.bob = (
            person(server, r) for r in ("admin", "editor", "editor")
        )
        sent = server.root.submit("/settings", name="Production <b>", require_approval="yes")
        assert sent.status_code == 303
        yield server


def experiment(server, key):
    return answer(server.admin.get(f"/v1/experiments/{key}"))


def check(page):
    laptop = page.viewport_size
    for size in (PHONE, laptop):
        page.set_viewport_size(size)
        check_accessible(page)
    expect(page.locator(".store-name")).to_have_text("Production <b>")


def test_promoting_and_approving_in_the_browser(
    sqlite_server, staff, production, open_page, tmp_path
):
    key = sqlite_server.create(traffic=5, overrides={"qa-1": "treatment"})["key"]
    staging = open_page(sqlite_server, staff("editor"))
    ann, bob = (open_page(production, each) for each in (production.ann, production.bob))

    def send_and_approve(shown):
        follow(ann.get_by_role("button", name="Preview"))
        expect(ann.locator("main")).to_contain_text(shown)
        check(ann)
        ann.get_by_label("Reason").fill("Tried in staging")
        with next_page(ann):
            ann.get_by_role("button", name="Send for approval").dblclick()
        expect(ann.locator("main")).to_contain_text("This change is not made yet")
        expect(ann.get_by_role("button", name="Approve")).to_have_count(0)
        bob.goto("experiments")
        check(bob)
        follow(bob.get_by_role("link", name=f"Change to {key}"))
        expect(bob.locator("main")).to_contain_text(shown)
        check(bob)
        with next_page(bob):
            bob.get_by_role("button", name="Approve").dblclick()
        expect(bob.locator("main")).to_contain_text(f"Approved by {production.bob.email}")

    staging.goto(f"experiments/{key}/promote")
    ann.goto("experiments")
    follow(ann.get_by_role("link", name="Apply settings"))
    ann.get_by_label("Settings", exact=True).fill(staging.locator(".snippet code").inner_text())
    check(ann)
    send_and_approve("Override for qa-1")
    first = experiment(production, key)
    assert (first["status"], first["traffic"]) == ("running", 5)
    assert first["salt"] != experiment(sqlite_server, key)["salt"]

    sqlite_server.change(key, traffic=100)
    with staging.expect_download() as download:
        staging.get_by_role("link", name="Download").click()
    download.value.save_as(tmp_path / "settings.json")
    ann.goto("apply")
    ann.get_by_label("Or choose their file").set_input_files(tmp_path / "settings.json")
    send_and_approve(re.compile(r"was 5%\s*now 100%.*Enter\s*95%", re.DOTALL))
    last = experiment(production, key)
    assert (last["traffic"], last["revision"], last["salt"]) == (100, 2, first["salt"])
    bob.goto(f"experiments/{key}/history")
    both = f"{production.ann.email} ramped it · approved by {production.bob.email}"
    expect(bob.locator(".timeline li").first).to_contain_text(both)
    admin = open_page(production, production.root)
    for path in ("proposals", "settings", f"experiments/{key}/promote"):
        admin.goto(path)
        check(admin)


def test_a_page_proposes_and_a_pause_makes_the_proposal_stale(production):
    ann, bob = production.ann, production.bob
    previewed = ann.submit("/experiments/live/ramp", traffic="50")
    assert "This needs approval" in previewed.text
    sent = ann.post("/experiments/live/ramp", data=fields(previewed) | {"do": "save"})
    path = sent.headers["location"].removeprefix("/admin")
    assert path in bob.get("/experiments/live").text
    assert ann.submit(path, do="approve").status_code == 403
    opened = fields(bob.get(path))
    assert "This needs approval" not in bob.get("/experiments/live/status/pause").text
    ann.submit("/experiments/live/status/pause", do="save")
    late = bob.post(path, data=opened | {"do": "approve"})
    assert (late.status_code, "This is stale" in late.text) == (409, True)
    assert path not in bob.get("/experiments/live").text
    assert [experiment(production, "live")[name] for name in ("status", "traffic")] == ["paused", 5]


def test_whoever_approves_a_start_sees_the_drafts_settings(production):
    key = production.create(status="draft", overrides={"slipped-in": "treatment"})["key"]
    start = {"revision": 1, "status": "running"}
    keyed = {"json": start, "headers": {"Idempotency-Key": key}}
    first, again = (production.admin.patch(f"/v1/experiments/{key}", **keyed) for _ in range(2))
    assert answer(first, 202) == answer(again, 202)
    id = first.json()["proposal"]["id"]
    assert "slipped-in" in production.bob.get(f"/proposals/{id}").text
    answer(production.admin.post(f"/v1/proposals/{id}/approve"), 403)
    answer(production.client("editor").post(f"/v1/proposals/{id}/approve"))
    assert experiment(production, key)["status"] == "running"


def test_a_preview_that_the_store_has_outrun_is_not_applied(sqlite_server, staff):
    key, editor = sqlite_server.create(traffic=5)["key"], staff("editor")
    assert "Not valid JSON" in editor.submit("/apply", text=unique(), do="preview").text
    text = f'{{"format": 1, "experiments": [{{"key": "{key}", "traffic": 100}}]}}'
    shown = editor.submit("/apply", text=text, do="preview")
    sqlite_server.change(key, traffic=7)
    shown = editor.post("/apply", data=fields(shown) | {"do": "save"})
    assert (shown.status_code, experiment(sqlite_server, key)["traffic"]) == (409, 7)
    assert editor.post("/apply", data=fields(shown) | {"do": "save"}).status_code == 303
    assert experiment(sqlite_server, key)["traffic"] == 100


def test_an_old_tab_does_not_turn_approval_off(production):
    opened = fields(production.root.get("/settings"))
    old = opened | {"require_approval": "", "base.require_approval": ""}
    production.root.post("/settings", data=old | {"name": "Live"})
    assert answer(production.admin.get("/v1/settings")) == {
        "name": "Live",
        "require_approval": True,
    }
    production.root.submit("/settings", name=opened["name"])
