from functools import cache

import pytest
from playwright.sync_api import expect

from tests.support.admin import WAIT_SECONDS, Tab, person

expect.set_options(timeout=1_000 * WAIT_SECONDS)


@pytest.fixture(scope="session")
def staff(sqlite_server):
    """`staff(role)` is one person of that role on the shared server, signed in over HTTP."""
    return cache(lambda role: person(sqlite_server, role))


@pytest.fixture
def open_page(browser):
    """`open_page(server, visitor)` is a Playwright page. A console error fails the test."""
    tabs = []

    def open_(server, visitor=None, **options):
        tabs.append(Tab(browser, server, visitor, **options))
        return tabs[-1].page

    yield open_
    for tab in tabs:
        tab.context.close()
    assert not [problem for tab in tabs for problem in tab.problems]
