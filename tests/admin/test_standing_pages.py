"""An owner goes from live samples to a standing review and its rates, in a browser on a phone."""

from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect

from tests.support.admin import PHONE, check_accessible, follow
from tests.support.reviews import GROUPS, Draw, experiment_with_events
from tests.support.servers import answer


def test_from_live_samples_to_rates_over_the_weeks(sqlite_server, staff, open_page):
    now = datetime.now(UTC)
    key = experiment_with_events(sqlite_server, 3, time=(now - timedelta(days=10)).isoformat())
    page = open_page(sqlite_server, staff("editor"), viewport=PHONE, color_scheme="dark")
    page.goto(f"experiments/{key}/samples?sampler=users")
    page.locator("summary", has_text="purchase").first.click()
    check_accessible(page)
    page.get_by_label("From (UTC)").fill(f"{now:%F}")
    follow(page.get_by_role("button", name="Show"))
    expect(page.get_by_text("Nothing was sampled on these days")).to_be_visible()

    sqlite_server.create()  # So that the list has two rows only once the search is answered.
    page.goto("reviews")
    follow(page.get_by_role("link", name="New standing review"))
    page.get_by_label("Search").fill(key)
    expect(page.get_by_role("row")).to_have_count(2)
    follow(page.get_by_role("link", name=key))
    page.get_by_label("Every", exact=True).select_option(label=f"{now - timedelta(days=1):%A}")
    page.get_by_label("Starting on").fill(f"{now - timedelta(days=8):%F}")
    page.get_by_label("Verdicts", exact=True).fill("Fine")
    follow(page.get_by_role("button", name="Set up"))
    expect(page.get_by_text("Needs 2 to 9 verdicts")).to_be_visible()
    check_accessible(page)
    page.get_by_label("Verdicts", exact=True).fill("Fine\nFraud")
    follow(page.get_by_role("button", name="Set up"))
    table = page.get_by_role("region", name="Weeks")
    expect(table.locator("td")).to_contain_text(["No draw", "Blind"])

    path = f"/v1/standing-reviews/{page.url.rpartition('/')[2]}"
    draw_id = answer(sqlite_server.admin.get(f"{path}/weeks"))["weeks"][1]["draw_id"]
    draw = Draw.of(sqlite_server, draw_id)
    draw.work(sqlite_server.admin, lambda event: "Fraud" if event == {"g": 1, "n": 0} else "Fine")
    shown = staff("reviewer").get(path.removeprefix("/v1")).raise_for_status().text
    assert not [group for group in GROUPS if group in shown]
    draw.close()
    page.reload()
    expect(table.get_by_role("row").last.locator("td")).to_contain_text(
        ["medlar", "66.7%", "33.3%"]
    )
    expect(page.get_by_role("img", name="The rate of “Fraud”").locator("circle")).to_have_count(2)
    check_accessible(page)

    follow(page.get_by_role("link", name="Settings"))
    page.get_by_label("Size per group").fill("7")
    follow(page.get_by_role("button", name="Save settings"))
    expect(page.get_by_text("7 per group")).to_be_visible()
    page.get_by_role("button", name="End").first.click()
    follow(page.get_by_role("dialog").get_by_role("button", name="End"))
    expect(page.get_by_text("The standing review has ended")).to_be_visible()
    for path in (f"reviews?experiment={key}", f"draws/{draw.id}/verdicts"):
        page.goto(path)
        check_accessible(page)
