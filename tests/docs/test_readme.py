"""The README's shop, run straight from the page."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.patience import patient
from tests.support.requirements import missing
from tests.support.servers import Server

PAGE = (Path(__file__).parents[2] / "README.md").read_text()


def block(words):
    [found] = [code for code in re.findall(r"(?s)```\w+\n(.*?)```", PAGE) if words in code]
    return found


def test_the_shop_gets_a_result_and_a_draw_that_its_own_log_confirms(tmp_path):
    if not shutil.which("curl"):
        missing("curl")
    with Server(tmp_path) as server:
        path = f"{Path(sys.executable).parent}:{server.env['PATH']}"
        env = server.env | {"ASSIGN_TOKEN": server.admin.token, "PATH": path}

        def run(program, code):
            command = [program, "-c", code.replace("http://127.0.0.1:8000", server.url)]
            return subprocess.run(command, cwd=tmp_path, env=env, text=True, capture_output=True)

        run("bash", block('{"key": "checkout"').replace("export ASSIGN_TOKEN=...", ""))
        goal = run("bash", block("assign metric").replace("source .venv/bin/activate", "set -e"))
        assert goal.returncode == 0, goal.stderr
        server.settle()
        shop = run(sys.executable, patient(block("on_exposure")))
        assert (shop.returncode, shop.stderr) == (0, "")
        results = run("bash", block("assign results").splitlines()[0].removeprefix("$ "))
        replay = run("bash", block("assign replay"))

        assert results.stdout.startswith("Ship it: treatment raises revenue"), results.stderr
        assert replay.stdout.startswith("confirmed"), replay.stderr
        exposures, events = (
            list(map(json.loads, (tmp_path / name).read_text().splitlines()))
            for name in ("exposures.jsonl", "events.jsonl")
        )
        # Most buyers are outside the experiment's traffic, and none of them is drawn.
        assert 0 < len(exposures) < len(events) / 2
        for key, drawn in json.loads((tmp_path / "manifest.json").read_text())["groups"].items():
            exposed = {each["user_id"] for each in exposures if each["group"] == key}
            assert set(drawn["event_ids"]) == {e["id"] for e in events if e["user_id"] in exposed}

        (tmp_path / "exposures.jsonl").write_text("\n".join(map(json.dumps, exposures[1:])))
        assert run("bash", block("assign replay").splitlines()[-1]).returncode == 1
