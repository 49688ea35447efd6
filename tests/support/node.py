"""Node, run in the JavaScript SDK's folder, where `ab-assign` is its own build."""

import shutil
import subprocess
from pathlib import Path

from tests.support.requirements import missing

JS = Path(__file__).parents[2] / "sdks/js"


def node_command(*arguments):
    if not shutil.which("node") or not (JS / "dist").is_dir():
        missing("Node, with the build of `make sdks/js/dist`,")
    return ["node", *arguments]


def run_node(*arguments, cwd=JS, **options):
    command = node_command(*arguments)
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
