"""An owner's part in a blind review: choosing what to hide, ruling, closing and withdrawing."""

from playwright.sync_api import expect

from tests.support.admin import PHONE, check_accessible, fields, follow, press
from tests.support.reviews import GROUPS, Draw, experiment_with_events, quiz


def test_the_preview_follows_the_choices_and_is_what_reviewers_get(sqlite_server, staff, open_page):
    key, page = quiz(sqlite_server), open_page(sqlite_server, staff("editor"))
    page.goto(f"experiments/{key}/draws/new")
    preview = page.get_by_role("region", name="Preview")
    for path in ("payload.url", "attributes.model"):
        expect(page.get_by_role("checkbox", name=path)).to_be_checked()
    expect(preview).to_contain_text("Reviewers could tell the group")
    expect(preview).not_to_contain_text("variant=")
    check_accessible(page)
    box = page.get_by_role("checkbox", name="payload.debug.trace")
    box.focus()
    page.keyboard.press("Space")
    expect(preview).not_to_contain_text("trace")
    expect(box).to_be_focused()
    expect(preview).not_to_contain_text("Reviewers could tell the group")
    page.set_viewport_size(PHONE)
    check_accessible(page)
    follow(page.get_by_role("button", name="Freeze draw"))

    draw = page.url.rpartition("/")[2]
    follow(page.get_by_role("link", name="Settings"))
    expect(box).to_be_checked()
    check_accessible(page)
    follow(page.get_by_role("button", name="Save settings"))
    expect(page.get_by_text("The settings are saved")).to_be_visible()
    [event] = sqlite_server.admin.post(f"/v1/draws/{draw}/claim").json()["item"]["events"]
    assert (set(event["payload"]), event["attributes"]) == ({"chosen", "text", "calls"}, None)


def test_ruling_by_keyboard_and_the_report_of_what_is_left(sqlite_server, staff, open_page):
    key, editor = experiment_with_events(sqlite_server, 2), staff("editor")
    draw = Draw(sqlite_server, key, reviewers_per_item=2)
    draw.work(sqlite_server.client("reviewer", "strict"), lambda payload: "Problem", note="Rude")
    draw.work(sqlite_server.client("reviewer", "lenient"), limit=3)
    page = open_page(sqlite_server, editor, viewport=PHONE)
    page.goto(f"draws/{draw.id}/disputes")
    expect(page.get_by_role("link", name="Rule on 3 disputes")).to_be_focused()
    check_accessible(page)
    for keys in (["Enter"], ["l"], ["2", "Enter"]):
        press(page, *keys)
        assert not [word for word in (*GROUPS, "strict") if word in page.content()]
    expect(page.get_by_text("2 disputes left")).to_be_visible()
    check_accessible(page)

    assert "its report now names you" in editor.get(f"/experiments/{key}/samples").text
    page.goto(f"draws/{draw.id}")
    page.get_by_role("button", name="Close draw").first.click()
    for words in ("1 of 8 verdicts missing", "2 ties have no ruling"):
        expect(page.get_by_role("dialog")).to_contain_text(words)
    follow(page.get_by_role("dialog").get_by_role("button", name="Close draw"))
    for words in ("closed unfinished", "How far 2 unresolved events", f"{editor.email} gave"):
        expect(page.get_by_text(words)).to_be_visible()
    check_accessible(page)
    assert (
        "4 of these 4 events are already known" in editor.get(f"/experiments/{key}/draws/new").text
    )


def test_a_reviewer_is_told_why_and_is_offered_nothing_that_is_refused(sqlite_server, staff):
    key, reviewer = experiment_with_events(sqlite_server, 1), staff("reviewer")
    draw = Draw(sqlite_server, key)
    refused = reviewer.get(f"/experiments/{key}/samples")
    assert (refused.status_code, "Hidden during a blind review" in refused.text) == (403, True)
    assert "are left out" in reviewer.get("/lookup", params={"user_id": "1", "q": key}).text
    overview = reviewer.get(f"/draws/{draw.id}").text
    assert not [
        word for word in ("/close", "/withdraw", "/settings", "/disputes") if word in overview
    ]

    staff("editor").act(f"/draws/{draw.id}/withdraw", reason="Wrong days")
    assert "Wrong days" in reviewer.get(f"/draws/{draw.id}").text


def test_settings_opened_before_the_review_began_can_still_be_saved(sqlite_server, staff):
    draw = Draw(sqlite_server, experiment_with_events(sqlite_server, 1))
    path = f"/draws/{draw.id}/settings"
    shown = fields(staff("editor").get(path))
    opened = {name: value for name, value in shown.items() if not name.startswith("hide.")}
    draw.claim(sqlite_server.admin)
    assert staff("editor").post(path, data=opened | {"title": "Mine"}).status_code == 303
