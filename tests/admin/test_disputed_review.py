"""Two reviewers and an editor take a blind review from freezing to its report, in a browser."""

import csv
import json
import random
from datetime import UTC, datetime, timedelta

import openpyxl
from playwright.sync_api import expect

from assign.cli.demo import tickets
from tests.support.admin import PHONE, check_accessible, follow, next_page, person, press
from tests.support.reviews import GROUPS, SAMPLERS, Draw
from tests.support.servers import answer, unique

HOSTILE = "<img src=x onerror=alert(1)>"
NOTE = f"=1+1 is 2s, not 'q' {HOSTILE}"
START = datetime(2025, 3, 1, 9, 0, 5, tzinfo=UTC)


def experiment_of(server, events):
    """`events` has a list for each group."""
    groups = [{"key": key, "weight": 1} for key in GROUPS]
    key = server.create(key=unique("support"), groups=groups, samplers=SAMPLERS)["key"]
    sent = [
        {"id": f"evt-{group}-{n}", "user_id": f"usr-{group}", "experiment": key, "group": group}
        | {"time": (START + timedelta(seconds=7 * n + 7_200 * (n >= 300))).isoformat()}
        | event
        for group, own in zip(GROUPS, events, strict=True)
        for n, event in enumerate(own)
    ]
    assert not answer(server.admin.post("/v1/events", json={"events": sent}))["rejected"]
    return key


def chat(server, seed, group):
    payload = tickets.support_chat(random.Random(seed), (1, 0, 0))
    payload["messages"][-1]["content"] += f"\n\n**Thank you** {HOSTILE} ![]({server.url}/pixel)"
    return {"name": "chat_ended", "payload": payload | {"url": f"/chat?variant={group}"}}


def check_blind_and_in_view(page):
    html = page.content()
    assert not [word for word in (*GROUPS, "usr-", "evt-") if word in html]
    for end in ("document.body.scrollHeight", "0"):
        page.evaluate(f"scrollTo(0, {end})")
        for part in (".instructions", ".choices", "#verdict .primary"):
            expect(page.locator(part)).to_be_in_viewport(ratio=0.99)


def start(page, key, button):
    page.goto(f"reviews?experiment={key}")
    page.get_by_role("button", name=button).focus()
    press(page, "Enter")


def close(page):
    page.get_by_role("button", name="Close draw").first.focus()
    for key in ("Enter", "Tab"):
        page.keyboard.press(key)
    press(page, "Enter")


def download(page, name):
    with page.expect_download() as started:
        page.get_by_role("link", name=name).click()
    return started.value.path()


def test_a_disputed_blind_review_of_chats_and_of_a_long_timeline(server, open_page):
    people = [person(server, role) for role in ("editor", "reviewer", "reviewer")]
    editor, laptop = (open_page(server, visitor) for visitor in people[:2])
    phone = open_page(server, people[2], viewport=PHONE, color_scheme="dark", has_touch=True)
    review_chats(server, editor, laptop, phone)
    editor.set_viewport_size(PHONE)
    review_timelines(server, editor, laptop, phone)


def review_chats(server, editor, laptop, phone):
    key = experiment_of(server, [[chat(server, seed, group)] for seed, group in enumerate(GROUPS)])
    editor.goto(f"experiments/{key}/draws/new")
    editor.get_by_label("Instructions").fill(tickets.INSTRUCTIONS)
    editor.get_by_label("Verdicts", exact=True).fill("\n".join(tickets.VERDICTS))
    editor.get_by_label("Reviewers per event").fill("2")
    follow(editor.get_by_role("button", name="Freeze draw"))
    overview = editor.url

    laptop.goto("./")
    expect(laptop.get_by_role("heading", name="Waiting for you")).to_be_visible()
    start(laptop, key, "Review 2 events")
    read, raw = laptop.locator(".readable"), laptop.locator(".raw")
    text = read.inner_text()
    places = [text.index(words) for words in ("It's order", "Calls", "Result", "Thank you")]
    assert places == sorted(places)
    expect(read.locator("strong").last).to_have_text("Thank you")
    assert "<img src=x onerror=alert(1)>" in text
    expect(read.locator("img")).to_have_count(0)
    check_blind_and_in_view(laptop)
    check_accessible(laptop)
    laptop.keyboard.press("r")
    expect(read).to_be_hidden()
    assert list(json.loads(raw.inner_text())["payload"]["messages"][0]) == ["role", "content"]
    press(laptop, "1", "Enter")
    laptop.keyboard.press("n")
    laptop.keyboard.type("007")
    press(laptop, "Escape", "1", "Enter")
    expect(laptop.get_by_text("Your part is done")).to_be_visible()

    start(phone, key, "Review 2 events")
    check_blind_and_in_view(phone)
    check_accessible(phone)
    phone.get_by_label("Accurate").tap()
    with next_page(phone):
        phone.get_by_role("button", name="Save and next").tap()
    assert "007" not in phone.locator(".judging").inner_text()
    phone.get_by_label("Note").fill(NOTE)
    press(phone, "Escape", "3", "Enter")

    editor.reload()
    expect(editor.get_by_role("link", name="Rule on 1 dispute")).to_be_focused()
    press(editor, "Enter")
    expect(editor.get_by_text(NOTE)).to_be_visible()
    check_blind_and_in_view(editor)
    press(editor, "3", "Enter")
    close(editor)
    expect(editor.get_by_text("1 dispute was ruled on")).to_be_visible()
    check_accessible(editor)

    with download(editor, "Spreadsheet").open("rb") as file:
        sheet = openpyxl.load_workbook(file)["Verdicts"]
    columns = {name: values for name, *values in sheet.iter_cols(values_only=True)}
    assert columns["verdict"] == ["Accurate", "Accurate", "Accurate", "Wrong"]
    assert (columns["note"][1::2], columns["ruling"][1::2]) == (["007", NOTE], ["Wrong"] * 2)
    rows = list(csv.DictReader(download(editor, "Verdicts CSV").read_text().splitlines()))
    assert rows[3]["note"] == f"'{NOTE}"
    editor.emulate_media(media="print")
    expect(editor.get_by_role("navigation", name="Main")).to_be_hidden()
    editor.emulate_media(media="screen")
    editor.goto(overview)
    manifest = json.loads(download(editor, "Manifest").read_text())
    assert manifest == answer(server.admin.get(f"/v1/draws/{manifest['id']}"))


def review_timelines(server, editor, laptop, phone):
    steps = [{"name": "page_view", "payload": {"path": f"/help/{n}"}} for n in range(600)]
    key = experiment_of(server, [steps, []])
    settings = {"instructions": "Did they find help?\n" * 40, "reviewers_per_item": 2}
    draw = Draw(server, key, "users", **settings)
    for page, verdict in ((laptop, "1"), (phone, "2")):
        start(page, key, "Review 1 user")
        lines = page.locator(".step > summary")
        expect(lines).to_have_count(600)
        expect(lines.nth(1)).to_have_text("09:00:12 page_view /help/1 +7 s")
        expect(page.locator(".pause").last).to_have_text("2 h later")
        assert page.evaluate("document.body.scrollHeight") < 600 * 30
        check_blind_and_in_view(page)
        page.keyboard.press("e")
        expect(page.locator(".step[open]")).to_have_count(600)
        page.keyboard.press(verdict)
        page.keyboard.press("ArrowDown")
        page.wait_for_function("() => scrollY > 0")
        press(page, "Enter")

    editor.goto(f"reviews?experiment={key}")
    for _ in ("the list of disputes", "its first"):
        editor.get_by_role("link", name="Rule on 1 dispute").focus()
        press(editor, "Enter")
    expect(editor.get_by_text("The reviewers are tied")).to_be_visible()
    check_blind_and_in_view(editor)
    # This one is left without a ruling.
    editor.goto(f"draws/{draw.id}")
    close(editor)
    expect(editor.get_by_text("1 tie has no ruling")).to_be_visible()
    assert [each["verdict"] for each in draw.get("verdicts")["verdicts"]] == ["OK", "Problem"]
    check_accessible(editor)
