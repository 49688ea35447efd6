"""The tutorial's commands, run straight from the page."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.patience import patient
from tests.support.requirements import missing
from tests.support.servers import Server

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "tutorial.md").read_text()
NEXT_STEP = "--- next step ---"


def blocks():
    """Each block of commands, with the output that the page shows right below it, or ''."""
    return re.findall(r"```sh\n(.*?)```\n(?:\n```(?:json|text)\n(.*?)```)?", PAGE, re.DOTALL)


def without_chance(output):
    """Masks what depends on the salt or the seed."""
    return re.sub(r"\b[0-9a-f]+\b(\.\.\.)?|control|treatment|true|false", "_", output)


def test_the_tutorial_leads_to_a_verdict_and_a_reviewed_draw(tmp_path):
    for program in ("curl", "jq"):
        if not shutil.which(program):
            missing(program)
    (start, _), *steps = blocks()
    # The test's own server stands in for `make run`, which would install and take port 8000.
    assert start == "make run\n"
    assert "\nrun: .venv/.installed\n\t$(BIN)/assign serve " in (ROOT / "Makefile").read_text()
    (tmp_path / ".venv").symlink_to(sys.prefix)
    # A reader takes longer between two steps than the server takes to see a change.
    separator = f"echo {NEXT_STEP}; read -r\n"
    script = patient("".join(commands + separator for commands, _ in steps))

    with Server(tmp_path, env={"ASSIGN_DATA_DIR": str(tmp_path / "assign-data")}) as server:
        shell = subprocess.Popen(
            ["bash", "-euo", "pipefail", "-c", script.replace("http://127.0.0.1:8000", server.url)],
            cwd=tmp_path,
            env=server.env,
            text=True,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        outputs = [""]
        with shell:
            for line in shell.stdout:
                if line == f"{NEXT_STEP}\n":
                    server.settle()
                    print(file=shell.stdin, flush=True)
                    outputs.append("")
                else:
                    outputs[-1] += line

    assert shell.returncode == 0, steps[len(outputs) - 1][0]
    *_, report, replay = printed = outputs[:-1]
    for (commands, shown), output in zip(steps, printed, strict=True):
        if shown:
            assert without_chance(output) == without_chance(shown), commands
    [health] = [json.loads(output) for output in printed if '"alarm"' in output]
    assert (sum(health["users"].values()), health["mismatches"]) == (2000, 0)
    assert any(output.startswith("Ship it: treatment raises revenue") for output in printed)
    control, treatment = map(json.loads, report.splitlines())
    assert control == {"group": "control", "count": 0, "of": 20}
    assert treatment["of"] == 20
    assert treatment["count"] > 0  # Half are billed twice, so this fails once in a million.
    assert "40 events" in replay
