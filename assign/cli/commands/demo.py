import logging
import os
import shutil
import signal
from contextlib import closing
from tempfile import TemporaryDirectory

import click

from assign.cli.demo.entrance import add_account
from assign.cli.demo.experiments import ACTOR
from assign.cli.demo.filling import fill
from assign.cli.serving import free_address, serve_http, server_url
from assign.logs import configure_logging
from assign.server.worker import Worker
from assign.services.access.tokens import NewToken, create_token
from assign.services.installation import open_store
from assign.settings import load_settings


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", type=click.IntRange(1, 65_535), default=8000, show_default=True)
def command(host: str, port: int) -> None:
    """Serve generated experiments and traffic from a throwaway folder."""
    address = free_address(host, port)
    with TemporaryDirectory(prefix="assign-demo-") as folder:
        for ending in (signal.SIGTERM, signal.SIGHUP):  # Until the server takes them over.
            signal.signal(ending, lambda *_: _abandon(folder))
        _use_only(folder)
        click.echo(f"Generating two weeks of traffic in {folder} ...", err=True)
        welcome = _prepare(server_url(host, port))

        def announce() -> None:
            # Granian would take a closed terminal for a request to reload, and live on.
            signal.signal(signal.SIGHUP, signal.getsignal(signal.SIGINT))
            click.echo(welcome)

        serve_http("assign.cli.demo.entrance:create_demo_app", address, port, 1, announce)


def _abandon(folder: str) -> None:
    """It does not unwind: Python drops an exception that lands in a finalizer, and would go on."""
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(1)


def _use_only(folder: str) -> None:
    """No setting may lead this process, or its worker, to the real store."""
    for name in [name for name in os.environ if name.upper().startswith("ASSIGN_")]:
        del os.environ[name]
    os.environ["ASSIGN_DATA_DIR"] = folder


def _prepare(url: str) -> str:
    configure_logging()
    logging.getLogger("assign").setLevel(logging.WARNING)
    settings = load_settings()
    open_store(settings).close()
    worker = Worker(settings)
    # The server's worker is forked, and must not inherit a connection.
    with closing(worker.database) as database:
        fill(worker)
        admin, reviewer = add_account(database, "admin"), add_account(database, "reviewer")
        token = create_token(database, ACTOR, NewToken(name="demo-admin", role="admin")).token
    return (
        "\nEverything here is generated, and is deleted when you press Ctrl+C.\n\n"
        f"Sign in as an admin:    {url}{admin}\n"
        f"Sign in as a reviewer:  {url}{reviewer}\n\n"
        f"The API's docs are at {url}/docs/, and this token opens it:\n"
        f"export ASSIGN_TOKEN={token}\n"
    )
