import json
import os
import re
import subprocess
from importlib.metadata import version

import pytest

from tests.support.events import health
from tests.support.node import JS, node_command, run_node


def test_the_conformance_vectors_and_the_fake():
    assert "# fail 0" in run_node("--test", "--test-reporter=tap", *JS.glob("test/*.test.js"))


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A folder outside the checkout, with the packed package in it."""
    node_command()
    folder = tmp_path_factory.mktemp("project")
    # A copy with no scripts, as packing would otherwise rebuild dist/ under the other tests.
    manifest = json.loads((JS / "package.json").read_text()) | {"scripts": {}}
    (folder / "package.json").write_text(json.dumps(manifest))
    subprocess.run(["cp", "-r", JS / "dist", JS / "src", folder], check=True)
    subprocess.run(["npm", "pack", "--silent"], cwd=folder, check=True)
    modules = tmp_path_factory.mktemp("service") / "node_modules"
    subprocess.run(["tar", "-xf", f"ab-assign-{version('ab-assign')}.tgz"], cwd=folder, check=True)
    modules.mkdir()
    (folder / "package").rename(modules / "ab-assign")
    for scope in ("@openfeature", "@types"):
        (modules / scope).symlink_to(JS / "node_modules" / scope)
    return modules.parent


def test_require_and_import_both_have_code_and_types(project):
    program = """
        import { Client, type Decision } from "ab-assign";
        import { AssignProvider } from "ab-assign/openfeature";
        import { FakeClient } from "ab-assign/testing";
        import { Client as PageClient } from "ab-assign/browser";
        const client: Client = new FakeClient();
        const decision: Decision = client.assign("checkout", 7n, { a: 1 }, { default: "mine" });
        // @ts-expect-error
        const wrong: number = decision.group;
        console.log(wrong, new AssignProvider(client).metadata.name, typeof PageClient.connect);
    """
    for name in ("a.mts", "b.cts"):
        (project / name).write_text(program)
    options = (
        "--strict",
        "--module",
        "node16",
        "--lib",
        "es2020,dom",
        "--types",
        "node",
        "--skipLibCheck",
    )
    run_node(JS / "node_modules/typescript/bin/tsc", *options, "a.mts", "b.cts", cwd=project)
    for name in ("a.mjs", "b.cjs"):
        printed = run_node("--no-experimental-require-module", name, cwd=project)
        assert printed == "mine assign function\n"


def test_the_examples_in_the_docs_run(sqlite_server, project):
    key = sqlite_server.create()["key"]
    pages = "".join((JS / f"../../docs/{n}.md").read_text() for n in ("javascript", "openfeature"))
    examples = re.findall(r'```js\n(import [^`]*from "ab-assign.*?)```', pages, re.DOTALL)
    assert len(examples) == 3
    for example in examples:
        code = example.replace("http://127.0.0.1:8000", sqlite_server.url).replace("checkout", key)
        code = code.replace("ASSIGN_TOKEN)", "ASSIGN_TOKEN, { startTimeoutSeconds: 20 })")
        env = os.environ | {"ASSIGN_TOKEN": sqlite_server.service.token}
        run_node("--input-type=module", "-e", code, cwd=project, env=env)
    found = health(sqlite_server, key)
    assert sum(found["users"].values()) == 1
    assert version("ab-assign") in run_node(
        "-p", "require('./node_modules/ab-assign/dist/cjs/transport.js').VERSION", cwd=project
    )
