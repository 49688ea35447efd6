import json
import socket

import click
from granian import Granian
from granian.constants import HTTPModes, Interfaces, Loops, RuntimeModes
from granian.http import HTTP1Settings

from assign.cli.context import open_database
from assign.errors import Conflict
from assign.services.invitations import setup_link
from assign.services.tokens import create_first_token

HEADER_SECONDS = 75
# Granian's messages pass up to the root logger, which writes them as JSON.
_GRANIAN_LOG = {"loggers": {"_granian": {"handlers": [], "propagate": True}}}


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", type=click.IntRange(1, 65_535), default=8000, show_default=True)
@click.option("--workers", type=click.IntRange(min=1), default=1, show_default=True)
def command(host: str, port: int, workers: int) -> None:
    """Migrate the store and serve."""
    address = _free_address(host, port)
    database = open_database()
    first = create_first_token(database)
    link = setup_link(database)
    database.close()  # Workers are forked, and must not inherit a connection.
    url = _url(host, port)
    click.echo(f"Serving {database.description} at {url}, with API docs at {url}/docs/")
    if link:
        click.echo(
            "\nCreate the first admin at this link. It works once, until "
            f"{link.expires_at:%Y-%m-%d %H:%M} UTC:\n\n{link.url(url)}"
        )
    if first:
        click.echo(_welcome(url, first.token))
    Granian(
        "assign.app:create_app",
        factory=True,
        address=address,
        port=port,
        workers=workers,
        interface=Interfaces.RSGI,
        loop=Loops.uvloop,
        runtime_mode=RuntimeModes.mt,
        http=HTTPModes.http1,
        http1_settings=HTTP1Settings(header_read_timeout=HEADER_SECONDS * 1000),
        websockets=False,
        backpressure=4_096,
        respawn_failed_workers=True,
        workers_kill_timeout=20,
        log_dictconfig=_GRANIAN_LOG,
    ).serve()


def _url(host: str, port: int) -> str:
    if host in ("0.0.0.0", "::"):  # It means every address, and browsers refuse to open it.
        host = "localhost"
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _free_address(host: str, port: int) -> str:
    """Granian would share a busy port, and two stores would then answer in turn."""
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        socket.create_server((str(address[0]), port), family=family).close()
    except OSError as error:
        raise Conflict(f"cannot listen on {host}:{port}: {error.strerror}") from error
    return str(address[0])


def _welcome(url: str, token: str) -> str:
    groups = [{"key": "control", "weight": 50}, {"key": "treatment", "weight": 50}]
    experiment = json.dumps({"key": "checkout", "status": "running", "groups": groups})
    question = json.dumps({"experiment": "checkout", "user_id": "user-42"})
    curl = f'curl -H "Authorization: Bearer $ASSIGN_TOKEN" {url}'
    return (
        "\nThis admin token is shown only once. Paste these lines into another terminal:\n\n"
        f"export ASSIGN_TOKEN={token}\n"
        f"{curl}/v1/experiments -d '{experiment}'\n"
        f"{curl}/v1/assign -d '{question}'\n"
    )
