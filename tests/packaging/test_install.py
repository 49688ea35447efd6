"""Installs the project outside the checkout, and serves from there."""

import shutil
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import httpx
import pytest

from tests.support.servers import Server

ROOT = Path(__file__).parents[2]
SOURCES = {
    "assign": "assign",
    "admin/assign_admin": "assign_admin",
    "migrations": "assign_migrations",
}


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree's sources as one commit, so that building leaves nothing in the checkout."""
    folder = tmp_path_factory.mktemp("repository")
    for source in SOURCES:
        shutil.copytree(
            ROOT / source, folder / source, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    run("git", "init", cwd=folder)
    run("git", "add", ".", cwd=folder)
    identity = "-c", "user.name=test", "-c", "user.email=test@example.com"
    run("git", *identity, "commit", "--no-gpg-sign", "-m", "Test", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, cwd=repository)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_every_source_file(repository, wheel):
    expected = {
        f"{package}/{Path(path).relative_to(source)}"
        for source, package in SOURCES.items()
        for path in run("git", "ls-files", source, cwd=repository).splitlines()
    }
    with zipfile.ZipFile(wheel) as archive:
        assert expected - set(archive.namelist()) == set()


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_serves(origin, repository, wheel, tmp_path):
    environment = tmp_path / "environment"
    venv.create(environment, symlinks=True)
    python = environment / "bin/python"
    # Borrows the dependencies. A path listed this way does not bring the editable install along.
    packages = next(environment.glob("lib/*/site-packages"))
    (packages / "borrowed.pth").write_text(str(Path(httpx.__file__).parents[1]))
    source = wheel if origin == "wheel" else f"git+{repository.as_uri()}"
    options = "--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed"
    run(python, "-m", "pip", "install", *options, source, cwd=tmp_path)
    imported = run(python, "-c", "import assign; print(assign.__file__)", cwd=tmp_path)
    assert imported.startswith(str(environment))

    with Server(tmp_path, program=environment / "bin/assign") as server:
        assert server.groups(server.create()["key"], ["user"]) != [None]
        for page in ("/", "/docs/swagger-ui-bundle.js"):
            reply = httpx.get(server.url + page, follow_redirects=True, timeout=30)
            assert reply.status_code == 200
