import pytest


def missing(what):
    """Skips the test with a visible reason. In CI, any skip fails the run."""
    pytest.skip(f"{what} is not installed")
