"""The reviewer's pages over plain HTTP: what they hold back, refuse and keep."""

import html
import re

import pytest

from assign.stats.review_rates import MEASURES
from tests.support.admin import fields
from tests.support.reviews import GROUPS, Draw, experiment_with_events
from tests.support.servers import answer

DOWNLOADS = ("manifest.json", "events.csv", "report.csv", "verdicts.csv")


def next_item(visitor, draw, **more):
    location = visitor.act(f"/draws/{draw.id}/claim", **more).headers["location"]
    return location.removeprefix("/admin")


def download(visitor, page, label):
    [link] = re.findall(rf'href="/admin([^"]+)">(?:(?!</a>).)*>{label}</a>', visitor.get(page).text)
    return visitor.get(html.unescape(link)).raise_for_status().text


@pytest.mark.parametrize("sampler", ["uniform", "weighted", "recent", "users"])
def test_no_page_of_an_open_draw_tells_a_group_or_a_colleagues_verdict(
    sqlite_server, staff, sampler
):
    key, visitor = experiment_with_events(sqlite_server, 2), staff("admin")
    draw = Draw(sqlite_server, key, sampler, reviewers_per_item=2)
    draw.work(sqlite_server.admin, lambda payload: "Problem", note="a colleague said so")
    item = next_item(visitor, draw)
    visitor.submit(item, verdict="OK")
    tabs = [f"/draws/{draw.id}{tab}" for tab in ("", "/report", "/verdicts", "/settings")]
    pages = [visitor.get(path) for path in (item, next_item(visitor, draw), "/reviews", *tabs)]

    assert {page.status_code for page in pages} == {200}
    text = "".join(page.text for page in pages)
    telling = (*GROUPS, "evt-", "usr-", "a colleague said so", 'class="group', *DOWNLOADS)
    assert not [word for word in telling if word in text]
    assert {visitor.get(f"/draws/{draw.id}/{name}").status_code for name in DOWNLOADS} == {409}

    draw.close()
    assert "a colleague said so" in visitor.get(item).text
    assert all(group in visitor.get(tabs[1]).text for group in GROUPS)
    assert {visitor.get(f"/draws/{draw.id}/{name}").status_code for name in DOWNLOADS} == {200}
    for page, label, header, rows in [
        (f"/experiments/{key}/samples?sampler={sampler}", "CSV", "user_id", 4),
        (tabs[0], "Events CSV", "user_id", 4),
        (tabs[1], "Rates CSV", "verdict,measure,group", 6 * len(MEASURES[sampler])),
    ]:
        lines = download(visitor, page, label).splitlines()
        assert (header in lines[0], len(lines) - 1) == (True, rows), label


def test_a_form_sent_twice_counts_once_and_leads_to_the_same_event(sqlite_server, staff):
    visitor, draw = staff("reviewer"), Draw(sqlite_server, experiment_with_events(sqlite_server))
    item = next_item(visitor, draw)
    form = fields(visitor.get(item)) | {"verdict": "OK"}
    first, again = (visitor.post(item, data=form).headers["location"] for _ in range(2))
    assert first == again != f"/admin{item}"
    assert draw.get("report")["progress"]["reviewers"] == {visitor.email: 1}


def test_the_report_says_what_a_gap_has_cost(sqlite_server, staff):
    visitor, draw = staff("reviewer"), Draw(sqlite_server, experiment_with_events(sqlite_server))
    next_item(visitor, draw)
    draw.work(sqlite_server.admin)
    draw.close()
    page = visitor.get(f"/draws/{draw.id}/report").text
    assert "3 reviewed events not counted" in page
    assert "no two groups to compare" in page


def test_a_gap_is_announced_and_can_be_taken_over(sqlite_server, staff):
    visitor, draw = staff("reviewer"), Draw(sqlite_server, experiment_with_events(sqlite_server))
    held = draw.claim(sqlite_server.admin)
    visitor.submit(next_item(visitor, draw), verdict="OK")
    assert "1 gap in the review" in visitor.get(f"/draws/{draw.id}").text
    visitor.submit(next_item(visitor, draw, take_over=""), verdict="OK")
    assert "gap in the review" not in visitor.get(f"/draws/{draw.id}").text
    assert draw.get(f"items/{held['id']}")["verdicts"] == []


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"size": "51"}, "at most the sampler"),
        ({"size": "many"}, "Must be a whole number"),
        ({"from": "2025-03-02", "to": "2025-03-01"}, "must not be before"),
        ({"from": "2026-01-01"}, "nothing to review"),
        ({"verdicts": "Good\ngood"}, "is listed twice"),
        ({"reviewers_per_item": "11"}, "less than or equal to 10"),
        ({"title": "a\0b"}, "NUL"),
    ],
)
def test_a_refused_draw_is_not_frozen_and_keeps_what_was_typed(
    sqlite_server, staff, change, message
):
    key = experiment_with_events(sqlite_server, 1)
    response = staff("editor").submit(f"/experiments/{key}/draws/new", change, instructions="Mine")
    assert (response.status_code, fields(response)["instructions"]) == (422, "Mine")
    assert message in response.text
    assert answer(sqlite_server.admin.get(f"/v1/experiments/{key}/draws"))["draws"] == []


def test_stale_settings_do_not_overwrite_a_colleagues(sqlite_server, staff):
    visitor, draw = staff("editor"), Draw(sqlite_server, experiment_with_events(sqlite_server, 1))
    path = f"/draws/{draw.id}/settings"
    opened = fields(visitor.get(path))
    answer(draw.change(title="Theirs", instructions="Look closely"))
    refused = visitor.post(path, data=opened | {"title": "Mine"})
    assert (refused.status_code, draw.get("review")["title"]) == (409, "Theirs")
    assert visitor.post(path, data=fields(refused)).status_code == 303
    assert "to “Theirs”" in refused.text
    assert [draw.get("review")[k] for k in ("title", "instructions")] == ["Mine", "Look closely"]


def test_a_begun_review_that_shows_everything_can_be_renamed(sqlite_server, staff):
    draw = Draw(sqlite_server, experiment_with_events(sqlite_server, 1), blind=False, show_ids=True)
    draw.claim(sqlite_server.admin)
    staff("editor").submit(f"/draws/{draw.id}/settings", title="Renamed")
    assert draw.get("review")["title"] == "Renamed"


def test_empty_and_extreme_samples_have_pages(sqlite_server, staff):
    visitor, empty = staff("editor"), sqlite_server.create()["key"]
    bare = sqlite_server.create(samplers=[])["key"]
    huge = experiment_with_events(sqlite_server, 2, value=-1.7e308, payload=9007199254740993)
    draw, heavy = Draw(sqlite_server, empty), Draw(sqlite_server, huge, "weighted")
    heavy.work(sqlite_server.admin)
    for each in (draw, heavy):
        each.close()
    for path, status, words in [
        (f"/experiments/{empty}/samples", 200, "No events sampled yet"),
        (f"/experiments/{empty}/samples?from=9999-12-31", 200, "Nothing was sampled"),
        (f"/experiments/{empty}/samples?from=soon", 422, "valid date"),
        (f"/experiments/{empty}/samples?sampler=%00", 404, "has no sampler"),
        (f"/experiments/{bare}/samples", 200, "has no samplers"),
        (f"/experiments/{huge}/samples?page=99", 200, "9007199254740993"),
        (f"/reviews?experiment={bare}", 200, "No draws yet"),
        (f"/draws/{draw.id}", 200, "This draw is empty"),
        (f"/draws/{draw.id}/report", 200, "Nothing to report"),
        (f"/draws/{draw.id}/verdicts", 200, "No verdicts"),
        (f"/draws/{heavy.id}/report", 200, "No clear difference"),
    ]:
        response = visitor.get(path)
        assert (response.status_code, words in response.text) == (status, True), path
