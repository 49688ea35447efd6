import json

import pytest

from tests.cli.conftest import cli  # noqa: F401 (a fixture)


@pytest.fixture
def save(tmp_path):
    def write(document, name="flags.json"):
        (tmp_path / name).write_text(json.dumps(document))
        return tmp_path / name

    return write
