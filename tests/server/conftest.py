import pytest

from tests.support.servers import Server


@pytest.fixture(scope="module")
def configured(tmp_path_factory):
    """Two workers, with the tests' own address as their trusted proxy."""
    settings = {
        "ASSIGN_TRUSTED_PROXIES": "127.0.0.1, 10.0.0.0/8",
        "ASSIGN_PUBLIC_URL": "https://assign.example/",
        "ASSIGN_PUBLIC_METRICS": "true",
    }
    with Server(tmp_path_factory.mktemp("configured"), workers=2, env=settings) as server:
        yield server
