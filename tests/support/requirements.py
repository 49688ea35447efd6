import os

import pytest


def missing(what):
    """Skips the test, except in CI, where nothing may be skipped."""
    if os.environ.get("CI"):
        pytest.fail(f"{what} is missing, and CI must not skip its tests")
    pytest.skip(f"{what} is not installed")
