import json
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_a_token_in_a_logged_field_is_masked():
    public = "assign_0123456789ab_"
    program = (
        "import structlog, assign.logs; assign.logs.configure_logging();"
        f"structlog.get_logger().info('noted', name='pasted {public}{'c' * 64} by mistake')"
    )
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    assert f"pasted {public}... by mistake" in ran.stderr.decode()


def test_a_full_disk_leaves_only_json_in_the_log(tmp_path):
    program = """
import psutil, structlog, assign.logs
from tests.support.faults import full_disk
assign.logs.configure_logging()
with full_disk([psutil.Process()]):
    structlog.get_logger().info("during")
structlog.get_logger().info("after")
"""
    with open(tmp_path / "log", "w") as log:
        # With PYTHONUNBUFFERED ignored, what could not be written is kept for later.
        subprocess.run([sys.executable, "-E", "-c", program], stderr=log, check=True, cwd=ROOT)
    lines = (tmp_path / "log").read_text().splitlines()
    assert [json.loads(line)["event"] for line in lines] == ["during", "after"]
