"""Every page, empty and full, passes axe-core and fits its window with no console error."""

import pytest

from tests.support.admin import PHONE, Tab, check_accessible, invitation_url, person
from tests.support.admin_scene import EMPTY_PAGES, FULL_PAGES, fill
from tests.support.servers import Server


def test_every_page_on_a_light_laptop_and_a_dark_phone(tmp_path, open_page):
    def visit(paths, visitor):
        page = open_page(server, visitor)
        laptop = page.viewport_size
        for path in paths:
            status = page.goto(path or "./").status
            assert status == (404 if "absent" in path else 200), path
            page.wait_for_selector("#link", state="detached")  # A one-time link opens itself.
            page.wait_for_load_state()
            for size, scheme in ((PHONE, "dark"), (laptop, "light")):
                page.set_viewport_size(size)
                page.emulate_media(color_scheme=scheme)
                check_accessible(page)

    with Server(tmp_path) as server:
        admin = person(server, "admin")
        visit(["sign-in", invitation_url(server, "editor")], None)
        visit(EMPTY_PAGES, admin)
        fill(server)
        visit(FULL_PAGES, admin)


def test_the_checks_can_fail(sqlite_server, browser):
    tab = Tab(browser, sqlite_server)
    tab.page.goto("sign-in")
    tab.page.evaluate(
        """document.body.insertAdjacentHTML("beforeend", '<input style="color:red">')"""
    )
    with pytest.raises(AssertionError, match="label"):
        check_accessible(tab.page)
    tab.context.close()
    assert "Content Security Policy" in tab.problems[0]
