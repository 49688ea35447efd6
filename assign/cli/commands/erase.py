import click

from assign.api.routes.erasures import erase_user
from assign.cli.api import open_api
from assign.cli.context import print_json, reason_option
from assign.services.data.erasures import NewErasure
from assign.services.fields import validate


@click.command()
@click.argument("user_id")
@click.option(
    "--unit",
    default="user_id",
    metavar="NAME",
    help="The id is a unit's, such as an account_id. Everyone seen with it is erased too.",
)
@reason_option
def command(user_id: str, unit: str, reason: str) -> None:
    """Erase one user's data for good, and store none of theirs from now on."""
    new = validate(NewErasure, {"user_id": user_id, "unit": unit, "reason": reason})
    erased = open_api().call(erase_user, new)
    print_json(erased)
    for kept in erased.kept_units:
        advice = f"To erase it and all its users, add --unit {kept}."
        click.echo(f"The {kept} with this id was left as it is. {advice}", err=True)
    if erased.repeated:
        click.echo(f"This id was first erased on {erased.requested_at:%Y-%m-%d}.", err=True)
    elif not erased.found and not erased.kept_units:
        click.echo(
            "Nothing matched this id, so nothing was deleted. Check its spelling, letter case and "
            "spaces. Nothing will be stored for it from now on.",
            err=True,
        )
