"""Builds `ab-assign-sdk`, and uses it where nothing of the server is installed."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import distribution
from pathlib import Path

import pytest
from click.testing import CliRunner

from assign import SDK_VERSION
from assign.cli import main
from tests.support.events import health
from tests.support.patience import patient

ROOT = Path(__file__).parents[3]
EXTRAS = "optional-dependencies"
# Takes away what Windows lacks, once the standard library has looked for it.
WITHOUT_POSIX = """
import os, sys, tempfile, threading, random, multiprocessing.util
for name in ("fork", "register_at_fork", "lockf", "geteuid", "getuid", "fchmod", "uname"):
    delattr(os, name)
sys.modules.update(dict.fromkeys(["fcntl", "pwd", "grp", "resource", "termios"]))
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def project(folder):
    return tomllib.loads((ROOT / folder / "pyproject.toml").read_text())["project"]


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")
    for source in ("assign", "sdks/python"):
        leftovers = shutil.ignore_patterns("__pycache__", "src", "build", "dist")
        shutil.copytree(ROOT / source, folder / source, ignore=leftovers)
    identity = "-c", "user.name=test", "-c", "user.email=test@example.com"
    for command in (["init"], ["add", "."], [*identity, "commit", "--no-gpg-sign", "-m", "Test"]):
        run("git", *command, cwd=folder)
    return folder


def files_of(name):
    found = distribution(name)
    return {found.locate_file(file.parts[0]) for file in found.files}


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_it_is_small_and_needs_neither_the_server_nor_posix(
    origin, repository, sqlite_server, tmp_path
):
    source = f"git+{repository.as_uri()}#subdirectory=sdks/python"
    if origin == "wheel":  # by way of the sdist
        run(sys.executable, "-m", "build", "-n", "-o", tmp_path, repository / "sdks/python")
        [source] = tmp_path.glob("*.whl")
    site = tmp_path / "site"
    options = "--no-deps", "--no-index", "--no-build-isolation", "--target", site
    run(sys.executable, "-m", "pip", "install", *options, source)
    for path in files_of("mmh3") | files_of("typing-extensions"):
        if path.name != "__pycache__":
            (shutil.copytree if path.is_dir() else shutil.copy)(path, site / path.name)
    assert sum(file.stat().st_size for file in site.rglob("*")) < 3_000_000
    assert (site / "assign/py.typed").exists()

    key = sqlite_server.create()["key"]
    program = f"""{WITHOUT_POSIX}
from assign.sdk import Client
import assign.sdk.testing
print(Client(*sys.argv[1:]).assign({key!r}, "ann").group)
"""
    # With -S it sees no package but those in `site`.
    command = sys.executable, "-S", "-c", patient(program)
    printed = run(*command, sqlite_server.url, sqlite_server.service.token, cwd=site)
    assert printed.split() == sqlite_server.groups(key, ["ann"])
    assert sum(health(sqlite_server, key)["users"].values()) == 1


def test_the_packages_agree_on_versions():
    server, sdk = project("."), project("sdks/python")
    npm = json.loads((ROOT / "sdks/js/package.json").read_text())

    assert server["version"] == sdk["version"] == npm["version"] == SDK_VERSION == main.VERSION
    assert set(sdk["dependencies"]) < set(server["dependencies"])
    assert sdk[EXTRAS]["openfeature"] == server[EXTRAS]["openfeature"]


def test_no_command_runs_on_the_files_of_another_release(monkeypatch):
    monkeypatch.setattr(main, "SDK_VERSION", "9.0.0")
    done = CliRunner().invoke(main.main, ["serve", "--help"])
    assert (done.exit_code, "ab-assign-sdk 9.0.0 has overwritten" in done.output) == (1, True)


def test_the_openfeature_example_in_the_docs_runs(sqlite_server):
    key, page = sqlite_server.create()["key"], (ROOT / "docs/openfeature.md").read_text()
    [example] = re.findall(r"```python\n([^`]*AssignProvider[^`]*)```", page)
    code = patient(example).replace("http://127.0.0.1:8000", sqlite_server.url)
    code = code.replace("checkout", key)

    run(sys.executable, "-c", code, env=os.environ | {"ASSIGN_TOKEN": sqlite_server.service.token})

    assert sum(health(sqlite_server, key)["users"].values()) == 1
