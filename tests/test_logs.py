import subprocess
import sys


def test_a_token_in_a_logged_field_is_masked():
    public = "assign_0123456789ab_"
    program = (
        "import structlog, assign.logs; assign.logs.configure_logging();"
        f"structlog.get_logger().info('noted', name='pasted {public}{'c' * 64} by mistake')"
    )
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    assert f"pasted {public}... by mistake" in ran.stderr.decode()
