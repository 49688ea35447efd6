import os
import pty
import re
import stat
import subprocess

import httpx
import pytest

from tests.support.admin import Visitor
from tests.support.servers import Server


def test_only_commands_that_start_a_store_make_one(database_url, tmp_path):
    server = Server(tmp_path, database_url)
    for command in ("experiment create a --group on=1", "export"):
        refused = server.cli(*command.split(), check=False)
        assert (refused.returncode, refused.stdout) == (1, "")
        assert "there is no store at" in refused.stderr
    assert not server.data_dir.exists()
    assert "store_created" in server.cli("token", "create", "a", "--role", "admin").stderr
    assert "store_created" not in server.cli("token", "create", "b", "--role", "admin").stderr


def test_output_sent_to_a_file_holds_no_secret(tmp_path):
    with Server(tmp_path) as server:
        assert not re.search(r"assign_\w+_\w+|code=", server.output() + str(server.log()))
        files = [server.data_dir / f"first-admin-{name}" for name in ("token", "link")]
        assert [stat.S_IMODE(file.stat().st_mode) for file in files] == [0o600, 0o600]
        assert all(str(file) in server.output() for file in files)
        token, link = (file.read_text().strip() for file in files)
        headers = {"Authorization": f"Bearer {token}"}
        assert httpx.get(f"{server.url}/v1/tokens", headers=headers, timeout=30).status_code == 200
        assert "Create the first admin" in Visitor(server).open(link).text


def test_a_terminal_is_shown_the_secrets_and_no_file_keeps_them(tmp_path):
    server = Server(tmp_path)
    screen, terminal = pty.openpty()
    command = [server.program, "serve", "--port", str(server.port)]
    server.process = subprocess.Popen(
        command, env=server.env, stdout=terminal, start_new_session=True
    )
    os.close(terminal)
    try:
        with open(screen) as lines:
            shown = ""
            while not ("/admin/join#code=" in shown and "ASSIGN_TOKEN=assign_" in shown):
                shown += next(lines)
                if "first-admin-" in shown:
                    pytest.fail(shown)
    finally:
        server.close()
    assert list(server.data_dir.glob("first-admin-*")) == []
