"""A reviewer's week in a real browser."""

import csv
import json
import re

from playwright.sync_api import expect

from tests.support.admin import PHONE, check_accessible
from tests.support.reviews import GROUPS, Draw, experiment_with_events

SCRIPT = "<script>document.title = 'run'</script><img src=x onerror=alert(1)>"
NOTE = f"=1+1 is 2s, not 'q' {SCRIPT}"


def press(page, *keys):
    """The last key leads to another page."""
    with page.expect_navigation():
        for key in keys:
            page.keyboard.press(key)


def download(page, name):
    with page.expect_download() as started:
        page.get_by_role("link", name=name).click()
    return started.value.path().read_text()


def test_from_live_samples_to_a_printed_report(sqlite_server, staff, open_page):
    key = experiment_with_events(sqlite_server, 6, payload={SCRIPT: [{"text": SCRIPT}]})
    page = open_page(sqlite_server, staff("reviewer"))

    page.goto(f"experiments/{key}/samples")
    page.get_by_role("link", name="weighted").click()
    page.get_by_label("From (UTC)").fill("2025-03-02")
    page.get_by_role("button", name="Show").click()
    expect(page.get_by_text("3 events sampled")).to_have_count(2)
    page.locator("summary", has_text="purchase").first.click()
    expect(page.get_by_text(SCRIPT).first).to_be_visible()
    check_accessible(page)
    assert len(download(page, "CSV").splitlines()) == 7

    page.get_by_role("link", name="Freeze a draw").click()
    page.get_by_label("Size per group").fill("2")
    page.get_by_label("Instructions").fill(SCRIPT)
    page.get_by_label("Verdicts", exact=True).fill("Fine")
    page.get_by_label("Reviewers per event").fill("2")
    page.get_by_role("button", name="Freeze draw").click()
    expect(page.get_by_text("Needs 2 to 9 verdicts")).to_be_visible()
    check_accessible(page)
    page.get_by_label("Verdicts", exact=True).fill("Fine\nFraud")
    with page.expect_navigation():
        page.get_by_role("button", name="Freeze draw").click()
    overview = page.url
    expect(page.get_by_text("From 2 Mar 2025, UTC")).to_be_visible()
    expect(page.get_by_role("link", name="Manifest")).to_have_count(0)
    check_accessible(page)

    # From here to the end of the review, only the keyboard.
    expect(page.get_by_role("button", name="Start reviewing")).to_be_focused()
    press(page, "Enter")
    first = page.url
    expect(page.get_by_text(SCRIPT)).to_have_count(3)
    press(page, "Enter")
    expect(page.get_by_role("alert")).to_contain_text("Choose a verdict")
    check_accessible(page)
    press(page, "1", "Enter")
    second = page.url
    page.keyboard.press("n")
    page.keyboard.type(NOTE)
    press(page, "Escape", "ArrowLeft")
    assert page.url == first
    expect(page.get_by_label("Fine")).to_be_checked()
    press(page, "2", "ArrowRight")
    assert page.url == second
    expect(page.get_by_label("Note")).to_have_value(NOTE)
    press(page, "2", "n", "Enter")
    press(page, "q")
    assert page.url == overview
    expect(page.get_by_role("button", name="Continue reviewing")).to_be_focused()
    press(page, "Enter")
    press(page, "s", "Enter")
    press(page, "1", "Enter")
    expect(page.get_by_text("Your part is done")).to_be_visible()

    colleague = open_page(sqlite_server, staff("editor"), viewport=PHONE, color_scheme="dark")
    colleague.goto(overview)
    colleague.get_by_role("button", name="Start reviewing").click()
    for _ in range(2):
        colleague.get_by_label("Fraud").check()
        assert "is 2s" not in colleague.content()
        with colleague.expect_navigation():
            colleague.get_by_role("button", name="Save and next").click()
    check_accessible(colleague)

    page.reload()
    page.get_by_role("button", name="Close draw").first.click()
    expect(page.get_by_role("dialog")).to_contain_text("1 event still with a reviewer")
    page.get_by_role("dialog").get_by_role("button", name="Close draw").click()
    expect(page.get_by_role("heading", name="Verdicts as a share of value")).to_be_visible()
    expect(page.get_by_text("0 of 2 events disputed")).to_be_visible()
    expect(page.get_by_text(NOTE)).to_be_visible()
    check_accessible(page)
    rows = list(csv.DictReader(download(page, "Verdicts CSV").splitlines()))
    assert [row["verdict"] for row in rows] == ["Fraud", "Fraud", "", "Fine", "Fraud", "Fraud"]
    assert rows[1]["note"] == f"'{NOTE}"
    assert download(page, "Rates CSV").startswith("verdict,measure,group")
    page.emulate_media(media="print")
    expect(page.get_by_role("navigation", name="Main")).to_be_hidden()
    expect(page.get_by_role("button", name="Print")).to_be_hidden()
    page.emulate_media(media="screen")

    page.goto(overview)
    manifest = json.loads(download(page, "Manifest"))
    assert manifest == sqlite_server.admin.get(f"/v1/draws/{manifest['id']}").json()
    assert len(download(page, "Events CSV").splitlines()) == 5

    colleague.get_by_label("Fine").check()
    colleague.get_by_label("Note").fill("Too late")
    colleague.get_by_role("button", name="Save and next").click()
    expect(colleague.get_by_role("alert")).to_contain_text("This draw is closed")
    expect(colleague.get_by_label("Note")).to_have_value("Too late")


def test_timelines_and_the_other_pages_suit_a_phone_in_the_dark(sqlite_server, staff, open_page):
    key = experiment_with_events(sqlite_server, 20, users=2)
    draw = Draw(sqlite_server, key, "users", blind=False, reviewers_per_item=2)
    draw.work(sqlite_server.admin, lambda event: ["OK", "Problem"][event["g"]], note="x" * 300)
    page = open_page(sqlite_server, staff("reviewer"), viewport=PHONE, color_scheme="dark")
    for path in (
        f"experiments/{key}/samples?sampler=users",
        f"reviews?experiment={key}",
        *(f"draws/{draw.id}/{tab}" for tab in ("report", "verdicts", "settings")),
    ):
        page.goto(path)
        check_accessible(page)
    page.goto("reviews")
    page.get_by_role("link", name="Freeze a draw").click()
    page.get_by_label("Search").fill(key)
    expect(page.get_by_role("row")).to_have_count(2)
    check_accessible(page)
    page.get_by_role("link", name=key).click()
    expect(page.get_by_label("Size per group")).to_have_value("50")

    page.goto(f"draws/{draw.id}")
    page.get_by_role("button", name="Start reviewing").click()
    expect(page.get_by_role("article").locator("summary")).to_have_count(10)
    expect(page.get_by_role("article")).to_contain_text(re.compile("|".join(GROUPS)))
    check_accessible(page)
