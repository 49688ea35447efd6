import json
import multiprocessing
import shlex
import sys
import tempfile
from contextlib import closing, suppress
from pathlib import Path

import click

from assign.cli.context import direct_settings, open_database
from assign.cli.serving import free_address, serve_http, server_url
from assign.logs import configure_logging
from assign.services.access.invitations import Link, setup_link
from assign.services.access.tokens import create_first_token
from assign.services.installation import connect
from assign.settings import load_settings
from assign.store.migrate import is_current


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", type=click.IntRange(1, 65_535), default=8000, show_default=True)
@click.option("--workers", type=click.IntRange(min=1), default=1, show_default=True)
def command(host: str, port: int, workers: int) -> None:
    """Migrate the store and serve."""
    address = free_address(host, port)
    _migrate_apart()
    database = open_database(may_create=True)
    first = create_first_token(database)
    settings = load_settings()
    link = setup_link(database) if settings.has_passwords else None
    database.close()  # Workers are forked, and must not inherit a connection.
    folder = settings.data_dir.resolve()
    url = settings.public_url or server_url(host, port)
    click.echo(f"Serving {database.description} at {url}, with API docs at {url}/docs/")
    try:
        if first:
            click.echo(_welcome(url, first.token, folder / "first-admin-token"))
        if link:
            click.echo(_invitation(url, link, folder / "first-admin-link"))
    except OSError as error:
        click.echo(
            f"\nThe first admin's secrets could not be saved: {error}. Run `assign token create` "
            "or `assign account invite` instead."
        )
    if not link:
        with suppress(OSError):
            (folder / "first-admin-link").unlink()
    serve_http("assign.server.app:create_app", address, port, workers)


def _migrate_apart() -> None:
    """In a process of its own, as every worker would inherit the 10 MB that Alembic takes."""

    def attempt() -> None:
        with suppress(BaseException):  # The caller opens the store next, and reports the failure.
            open_database(may_create=True).close()

    configure_logging()
    with closing(connect(direct_settings())) as database:
        if is_current(database):
            return
    process = multiprocessing.get_context("fork").Process(target=attempt)
    process.start()
    process.join()


def _invitation(url: str, link: Link, file: Path) -> str:
    life = f"It works once, until {link.expires_at:%Y-%m-%d %H:%M} UTC"
    if sys.stdout.isatty():
        return f"\nCreate the first admin at this link. {life}:\n\n{link.url(url)}\n"
    _save_privately(file, link.url(url))
    return f"\nCreate the first admin at the link in {file}. {life}.\n"


def _welcome(url: str, token: str, file: Path) -> str:
    if sys.stdout.isatty():
        place, value = "This admin token is shown only once", token
    else:
        _save_privately(file, token)
        place, value = f"An admin token is in {file}", f"$(cat {shlex.quote(str(file))})"
    groups = [{"key": "control", "weight": 50}, {"key": "treatment", "weight": 50}]
    experiment = json.dumps({"key": "checkout", "status": "running", "groups": groups})
    question = json.dumps({"experiment": "checkout", "user_id": "user-42"})
    curl = f'curl -H "Authorization: Bearer $ASSIGN_TOKEN" {url}'
    return (
        f"\n{place}. Paste these lines into another terminal:\n\n"
        f"export ASSIGN_TOKEN={value}\n"
        f"{curl}/v1/experiments -d '{experiment}'\n"
        f"{curl}/v1/assign -d '{question}'"
    )


def _save_privately(file: Path, secret: str) -> None:
    """Output that is no terminal ends up in a log, which more people can read."""
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=file.parent, delete=False) as draft:
        draft.write(f"{secret}\n")
    Path(draft.name).replace(file)
