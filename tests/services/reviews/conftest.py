from functools import cache

import pytest


@pytest.fixture(scope="session")
def reviewers():
    """`reviewers(server)` are three HTTP clients, whose tokens have names of their own."""
    return cache(lambda server: [server.client("reviewer", f"reviewer-{n}") for n in (1, 2, 3)])
