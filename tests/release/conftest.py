import pytest

from tests.conftest import BACKENDS
from tests.release.recorded import Recorded
from tests.support.release import RELEASE_COMMIT, unpack_release
from tests.support.requirements import missing


@pytest.fixture(scope="module", params=BACKENDS)
def recorded(request, tmp_path_factory):
    postgres = request.getfixturevalue("postgres") if request.param == "postgresql" else None
    return Recorded(tmp_path_factory.mktemp("recorded"), postgres)


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    """A folder with the commands `assign` and `python`, which run 0.1.0's source."""
    folder = tmp_path_factory.mktemp("released")
    if not unpack_release(folder):
        missing(f"The commit {RELEASE_COMMIT} in git's history")
    return folder
