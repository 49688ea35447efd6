"""What the pages name exists: Python imports, links and the files in the guide to the code."""

import ast
import pkgutil
import re
import subprocess
from pathlib import Path

import pytest

from tests.support.requirements import missing

ROOT = Path(__file__).parents[2]
PAGES = sorted(
    str(page.relative_to(ROOT)) for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
)
RELEASE_COMMIT = "abef35b"
# Its modules are the inside of the product, which is free to move.
GUIDE = "docs/development.md"
CODE_BLOCK = re.compile(r"```(\w*)\n(.*?)```", re.DOTALL)


def read(page):
    return (ROOT / page).read_text()


def python_names(text):
    """The dotted names that a page imports in its examples, or gives in its sentences."""
    names = set(re.findall(r"`(assign\.(?!db`)[\w.]+)[`(]", text))
    for name, module in re.findall(r"`\w+=(\w+)\([^`]*`, from `([\w.]+)`", text):
        names.add(f"{module}.{name}")
    for language, code in CODE_BLOCK.findall(text):
        # The tutorial writes its program from the shell.
        programs = (
            [code] if language == "python" else re.findall(r"(?s)\.py <<'END'\n(.*?)END", code)
        )
        for node in (node for program in programs for node in ast.walk(ast.parse(program))):
            if isinstance(node, ast.Import):
                names.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                names.update(f"{node.module}.{alias.name}" for alias in node.names)
    return names


def todays_docs():
    return "\n".join(read(page) for page in PAGES if page != GUIDE)


def released_docs():
    command = ["git", "grep", "-h", "", RELEASE_COMMIT, "--", "*.md", f":!{GUIDE}"]
    found = subprocess.run(command, cwd=ROOT, text=True, capture_output=True)
    if found.returncode:
        missing(f"The commit {RELEASE_COMMIT} in git's history")
    return found.stdout


@pytest.mark.parametrize("docs", [todays_docs, released_docs])
def test_every_import_in_the_user_docs_works(docs):
    names = python_names(docs())

    assert names >= {
        "assign.sdk.Client",
        "assign.errors.Invalid",
        "assign.files.options.ReadOptions",
        "assign.files.sampling.fraction.sample_fraction",
    }
    for name in names:
        pkgutil.resolve_name(name)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", CODE_BLOCK.sub("", read(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Each link into the repository, as its file and its anchor."""
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", CODE_BLOCK.sub("", read(page))):
        path, _, anchor = target.partition("#")
        yield (ROOT / page).parent / path if path else ROOT / page, anchor


@pytest.mark.parametrize("page", PAGES)
def test_links_resolve(page):
    for file, anchor in links(page):
        assert file.exists()
        assert not anchor or anchor in anchors(file), file


def test_the_readme_leads_to_every_page():
    assert {file for file, _ in links("README.md")} >= set(ROOT.glob("docs/*.md"))


def test_the_guide_to_the_code_names_files_that_exist():
    paths = re.findall(r"`([\w.-]+/[\w./-]*|[\w-]+\.(?:py|toml|txt))`", read(GUIDE))

    assert "assign/engine/evaluation.py" in paths
    assert [path for path in paths if not (ROOT / path).exists()] == []
