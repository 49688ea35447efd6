"""A throwaway PgBouncer in transaction mode, before a test's PostgreSQL."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager

from tests.support.ports import free_port
from tests.support.requirements import missing
from tests.support.waiting import eventually


@contextmanager
def pooled(postgres, url, size):
    """Gives a URL of the same database, by which all clients share `size` connections."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    if not program:
        missing("PgBouncer")
    port = free_port()
    settings = postgres.folder / f"pgbouncer-{port}.ini"
    settings.write_text(
        f"[databases]\n* = host=127.0.0.1 port={postgres.port} user=assign\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        f"auth_type = any\npool_mode = transaction\ndefault_pool_size = {size}\n"
        "server_round_robin = 1\n"
    )

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
    with subprocess.Popen([program, "--quiet", settings], user=user) as process:
        try:
            eventually(listens)
            yield url.replace(f":{postgres.port}/", f":{port}/")
        finally:
            process.kill()
