"""In a browser, what was typed is saved for its own reviewer, kept, or said to be unsaved."""

import pytest
from playwright.sync_api import expect

from tests.support.admin import PASSWORD, follow, person, press
from tests.support.reviews import Draw, experiment_with_events


@pytest.fixture
def bench(sqlite_server, open_page):
    """A new reviewer's tab on the first item of a long, open draw."""
    payload = {f"step_{n}": "text" for n in range(1, 60)}
    key = experiment_with_events(sqlite_server, 2, payload=payload)
    draw = Draw(sqlite_server, key, reviewers_per_item=2, blind=False)
    page = open_page(sqlite_server, person(sqlite_server, "reviewer"))
    page.goto(f"draws/{draw.id}")
    expect(page.get_by_role("button", name="Start reviewing")).to_be_focused()
    press(page, "Enter")
    return page, draw


def saved(draw):
    return [(each["verdict"], each["note"]) for each in draw.get("verdicts")["verdicts"]]


def status(page):
    return page.locator("#verdict").get_by_role("status")


def test_arrows_scroll_and_no_way_out_loses_a_change(bench):
    page, draw = bench
    assert page.locator(".readable dt").all_inner_texts() == [f"step_{n}" for n in range(1, 60)]
    press(page, "Enter")
    expect(page.get_by_role("alert")).to_contain_text("Choose a verdict")
    page.get_by_role("radio", name="OK").click()
    page.keyboard.press("ArrowDown")
    page.wait_for_function("() => scrollY > 0")
    press(page, "Enter")
    press(page, "1", "ArrowDown", "Enter")
    assert saved(draw) == [("OK", ""), ("OK", "")]

    third = page.url
    page.get_by_label("Note").fill("Half a thought")
    press(page, "Escape", "ArrowLeft")
    expect(page.get_by_text("Your note is not saved")).to_be_visible()
    expect(status(page)).to_have_text("Saved")
    page.keyboard.press("2")
    expect(status(page)).to_have_text("Not saved")
    press(page, "ArrowLeft")
    assert saved(draw) == [("OK", ""), ("Problem", "")]
    press(page, "ArrowRight")
    press(page, "ArrowRight")
    assert page.url == third
    expect(page.get_by_label("Note")).to_have_value("Half a thought")

    warnings = []
    page.on("dialog", lambda dialog: (warnings.append(dialog.type), dialog.accept()))
    page.keyboard.press("s")
    page.reload()
    assert warnings == ["beforeunload"]
    expect(page.get_by_role("radio", name="Skip")).to_be_checked()
    press(page, "q")
    assert saved(draw)[2:] == [(None, "Half a thought")]

    expect(page.get_by_role("button", name="Continue reviewing")).to_be_focused()
    press(page, "Enter")
    draw.close()
    page.get_by_label("Note").fill("Too late")
    press(page, "Escape", "1", "Enter")
    expect(page.get_by_role("alert")).to_contain_text("This draw is closed")
    expect(page.get_by_label("Note")).to_have_value("Too late")
    expect(status(page)).to_have_text("Not saved")


def test_a_newer_note_beats_a_draft_and_a_page_left_open(bench):
    page, draw = bench
    first, other = page.url, page.context.new_page()

    def save_elsewhere(note):
        other.goto(first)
        other.get_by_label("Note").fill(note)
        press(other, "Enter")

    page.get_by_label("Note").fill("One")
    press(page, "Escape", "1", "Enter")
    save_elsewhere("Two")
    press(page, "ArrowLeft")
    expect(page.get_by_label("Note")).to_have_value("Two")

    save_elsewhere("Three")
    press(page, "Enter")
    assert saved(draw) == [("OK", "Three")]

    press(page, "ArrowLeft")
    page.get_by_label("Note").fill("Mine")
    save_elsewhere("Four")
    press(page, "Enter")
    expect(page.get_by_role("alert")).to_contain_text("with the note “Four”")
    expect(page.get_by_label("Note")).to_have_value("Mine")
    assert saved(draw) == [("OK", "Four")]

    save_elsewhere("Five")
    # A headless browser never hides a tab.
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    expect(page.get_by_label("Note")).to_have_value("Five")
    expect(page.locator("#overtaken")).to_contain_text("Mine")


def test_the_next_reviewer_on_a_tab_gets_nothing_of_the_firsts(bench, sqlite_server):
    page, draw = bench
    first, left_open = page.url, page.context.new_page()
    left_open.goto(first)
    for tab in (page, left_open):
        tab.get_by_label("Note").fill("The first one's")
        tab.get_by_label("Problem").check()
    follow(page.get_by_role("button", name="Sign out"))
    page.get_by_label("Email").fill(person(sqlite_server, "reviewer").email)
    page.get_by_label("Password").fill(PASSWORD)
    press(page, "Enter")
    expect(page.get_by_role("heading", name="Waiting for you")).to_be_visible()
    page.goto(f"draws/{draw.id}")
    expect(page.get_by_role("button", name="Start reviewing")).to_be_focused()
    press(page, "Enter")
    assert page.url == first

    press(left_open, "Enter")
    follow(left_open.locator("main .primary"))
    for tab in (page, left_open):
        expect(tab.get_by_label("Note")).to_have_value("")
        expect(tab.get_by_label("Problem")).not_to_be_checked()
    assert saved(draw) == []
