import click

from assign.api.routes import tokens
from assign.cli.api import open_api
from assign.cli.context import print_table, reason_option
from assign.services.access.roles import ROLES
from assign.services.access.tokens import NewToken
from assign.services.fields import validate


@click.group()
def command() -> None:
    """Create, list and revoke API tokens."""


@command.command()
@click.argument("name")
@click.option("--role", type=click.Choice(ROLES), required=True)
@click.option(
    "--origin",
    "origins",
    multiple=True,
    metavar="URL",
    help="For the role browser: once for each site that may use it. An app needs none.",
)
@reason_option
def create(name: str, role: str, origins: tuple[str, ...], reason: str) -> None:
    """Print a new token. It cannot be shown again."""
    new = validate(NewToken, {"name": name, "role": role, "origins": origins, "reason": reason})
    click.echo(open_api(may_create=True).call(tokens.create_token, new).token)


@command.command("list")
def list_() -> None:
    """List the tokens, without their secrets."""
    rows = [
        [
            token.id,
            token.name,
            token.role,
            f"{token.created_at:%Y-%m-%d %H:%M} UTC",
            f"{token.revoked_at:%Y-%m-%d %H:%M} UTC" if token.revoked_at else "",
            " ".join(token.origins),
        ]
        for token in open_api().call(tokens.list_tokens).tokens
    ]
    print_table(["id", "name", "role", "created", "revoked", "origins"], rows)


@command.command()
@click.argument("id_or_name")
@reason_option
def revoke(id_or_name: str, reason: str) -> None:
    """Stop a token from working, on every server."""
    why = validate(tokens.Revocation, {"reason": reason})
    token = open_api().call(tokens.revoke_token, id_or_name, why)
    click.echo(f"Revoked {token.name} ({token.id}).", err=True)
