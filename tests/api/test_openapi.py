import os
import subprocess
import sys
from pathlib import Path

from tests.support.servers import Server, answer

HOOKS = Path(__file__).with_name("fuzz_hooks.py")
CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_schema_conformance"
)
# Most requests name things that exist, so that they get past the 404.
CONFIG = """
[dictionaries.keys]
values = ["fuzzed"]
[dictionaries.samplers]
values = ["uniform", "weighted"]
[parameters]
"path.key" = { dictionary = "keys", probability = 0.7 }
"path.sampler" = { dictionary = "samplers", probability = 0.7 }
"body.experiment" = { dictionary = "keys", probability = 0.7 }
# Each has thousands of boundaries, which are walked once: in an experiment's preview, and in a
# new metric.
[[operations]]
include-name = ["POST /v1/experiments", "PATCH /v1/experiments/{key}", "PATCH /v1/metrics/{key}"]
phases.coverage.enabled = false
# The server would send alerts to whatever host was generated.
[[operations]]
include-name = "POST /v1/webhooks"
enabled = false
"""


def fuzz(server, *selection):
    """Each backend has a seed of its own, so that they try different requests."""
    run = subprocess.run(
        [
            Path(sys.executable).with_name("schemathesis"),
            *("run", f"{server.url}/openapi.json", "--checks", CHECKS, *selection),
            *("--header", f"Authorization: Bearer {server.admin.token}"),
            *("--seed", "2" if server.database_url else "1", "--max-examples", "13", "--no-shrink"),
            *("--suppress-health-check", "all", "--generation-database", "none"),
            *("--request-timeout", "60"),
        ],
        cwd=server.folder,
        env=os.environ | {"SCHEMATHESIS_HOOKS": str(HOOKS), "PYTHONHASHSEED": "0"},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr


def test_no_generated_request_gives_a_500_or_an_undocumented_answer(database_url, tmp_path):
    # The fuzzer builds its requests from earlier answers, which salts decide.
    seeded = {"PYTHONPATH": str(Path(__file__).with_name("seeded_salts"))}
    with Server(tmp_path, database_url, env=seeded) as server:
        answer(server.admin.post("/v1/layers", json={"key": "fuzzed"}), 201)
        answer(server.admin.post("/v1/holdouts", json={"key": "fuzzed", "traffic": 5}), 201)
        server.create(key="fuzzed", layer="fuzzed", holdout="fuzzed")
        (tmp_path / "schemathesis.toml").write_text(CONFIG)
        # The coverage phase walks every boundary of every field; one backend is enough for that.
        phases = "fuzzing" if database_url else "coverage,fuzzing"
        # Revoking comes last, because the fuzzer finds its own token and revokes it.
        fuzz(server, "--phases", phases, "--exclude-operation-id", "revoke_token")
        assert answer(server.admin.get("/v1/webhooks")) == {"webhooks": []}
        fuzz(server, "--phases", phases, "--include-operation-id", "revoke_token")
        assert server.log("request_failed") == []


def test_the_docs_page_loads_nothing_from_another_host(sqlite_server, browser):
    with browser.new_context() as context:
        page, requested = context.new_page(), []

        def only_local(route):
            requested.append(route.request.url)
            if route.request.url.startswith(sqlite_server.url):
                route.continue_()
            else:
                route.abort()

        page.route("**/*", only_local)
        page.goto(f"{sqlite_server.url}/docs")
        page.get_by_text("Which group is this user in?").click()
        page.get_by_text("Try it out").wait_for()
        assert [url for url in requested if not url.startswith(sqlite_server.url)] == []
