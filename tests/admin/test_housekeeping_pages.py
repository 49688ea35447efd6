from playwright.sync_api import expect

from tests.support.admin import PHONE, check_accessible, follow, person
from tests.support.servers import answer, unique
from tests.support.waiting import eventually


def test_an_owner_tags_an_experiment_and_finds_their_stale_ones(sqlite_server, open_page):
    server, tag, editor = sqlite_server, unique("area"), person(sqlite_server, "editor")
    fresh = server.create(owner=f"Growth, {editor.email}")["key"]
    forgotten = server.create(owner=editor.email, tags=[tag])["key"]
    others = server.create(owner="Someone else", tags=[tag])["key"]
    server.change(forgotten, status="archived")
    for key in (fresh, forgotten):
        answer(server.service.post("/v1/assign", json={"experiment": key, "user_id": "user"}))

    page = open_page(server, editor)
    page.goto(f"experiments/{fresh}/edit")
    page.get_by_label("Tags").fill(f"{tag.upper()}, <b>")
    follow(page.get_by_role("button", name="Save changes"))
    expect(page.get_by_text("start with a letter or digit")).to_be_visible()
    page.get_by_label("Tags").fill(f"{tag.upper()}, 2026")
    follow(page.get_by_role("button", name="Save changes"))
    follow(page.get_by_role("link", name=tag))
    rows, chips = page.locator(".row-link"), page.get_by_label("Narrow the list")
    expect(rows).to_have_text([fresh, others])
    follow(chips.get_by_text("Mine", exact=True))
    expect(rows).to_have_text([fresh])
    eventually(lambda: "seen <time" in editor.get(page.url).text)
    eventually(lambda: "Still asked for" in editor.get(f"/experiments/{forgotten}").text)
    follow(chips.get_by_text("Stale", exact=True))
    expect(rows).to_have_text([forgotten])
    expect(page.get_by_text("Take that code out")).to_be_visible()
    check_accessible(page)
    page.set_viewport_size(PHONE)
    check_accessible(page)
