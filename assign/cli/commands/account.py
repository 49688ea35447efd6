import click

from assign.cli.context import actor, open_database, print_table
from assign.services.access import accounts, identities, invitations, sessions
from assign.services.fields import validate
from assign.settings import load_settings

url_option = click.option(
    "--url",
    default=lambda: load_settings().public_url or "http://127.0.0.1:8000",
    show_default="ASSIGN_PUBLIC_URL, or http://127.0.0.1:8000",
    help="The server's address, as a browser reaches it.",
)


@click.group()
def command() -> None:
    """Invite people to the admin UI, and let them back in."""


@command.command()
@click.argument("email")
@click.option("--role", type=click.Choice(accounts.STAFF_ROLES), required=True)
@url_option
def invite(email: str, role: str, url: str) -> None:
    """Print a one-time link with which a new person chooses a password."""
    sessions.require_passwords(load_settings())
    invitation = validate(invitations.Invitation, {"email": email, "role": role})
    _print(invitations.invite(open_database(), actor(), invitation), url)


@command.command("reset-password")
@click.argument("email")
@url_option
def reset_password(email: str, url: str) -> None:
    """End a person's password and sessions, and print a one-time link to choose a new one."""
    sessions.require_passwords(load_settings())
    _print(invitations.reset_password(open_database(), actor(), email), url)


@command.command()
@click.argument("email")
@click.option(
    "--role",
    type=click.Choice(accounts.STAFF_ROLES),
    help="Gives the account this role, and makes it if it is new.",
)
@url_option
def rescue(email: str, role: str | None, url: str) -> None:
    """Print a one-time link that signs a person in while the sign-in provider is down."""
    wanted = validate(invitations.Rescue, {"email": email, "role": role})
    _print(invitations.rescue_link(open_database(), actor(), wanted), url)


@command.command()
@click.argument("email")
def unlink(email: str) -> None:
    """Free an account for whoever next comes in by single sign-on with its address."""
    click.echo(f"Unlinked {identities.unlink(open_database(), actor(), email).email}.", err=True)


@command.command("list")
def list_() -> None:
    """List the accounts."""
    database = open_database()
    people = accounts.list_accounts(database)
    statuses = accounts.account_statuses(database, load_settings())
    rows = [[each.email, each.name, each.role, statuses[each.id]] for each in people]
    print_table(["email", "name", "role", "status"], rows)


def _print(link: invitations.Link, url: str) -> None:
    click.echo(f"This link works once, until {link.expires_at:%Y-%m-%d %H:%M} UTC:", err=True)
    click.echo(link.url(url))
