import json

import click

from assign.cli.context import open_database
from assign.cli.serving import free_address, http_server, server_url
from assign.services.invitations import setup_link
from assign.services.tokens import create_first_token
from assign.settings import load_settings


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", type=click.IntRange(1, 65_535), default=8000, show_default=True)
@click.option("--workers", type=click.IntRange(min=1), default=1, show_default=True)
def command(host: str, port: int, workers: int) -> None:
    """Migrate the store and serve."""
    address = free_address(host, port)
    database = open_database()
    first = create_first_token(database)
    link = setup_link(database)
    database.close()  # Workers are forked, and must not inherit a connection.
    url = load_settings().public_url or server_url(host, port)
    click.echo(f"Serving {database.description} at {url}, with API docs at {url}/docs/")
    if link:
        click.echo(
            "\nCreate the first admin at this link. It works once, until "
            f"{link.expires_at:%Y-%m-%d %H:%M} UTC:\n\n{link.url(url)}"
        )
    if first:
        click.echo(_welcome(url, first.token))
    http_server("assign.app:create_app", address, port, workers).serve()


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
