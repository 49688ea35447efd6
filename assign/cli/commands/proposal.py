import click

from assign.api.routes import proposals
from assign.cli.api import open_api
from assign.cli.context import print_json, print_table, printable
from assign.cli.previews import print_changes
from assign.services.config.proposals import STATES, Closing, Proposal, ProposalFilter
from assign.services.fields import validate

_note_option = click.option("--note", default="", help="Kept with the proposal.")


@click.group()
def command() -> None:
    """List, show, approve, reject and withdraw changes that wait for approval."""


@command.command("list")
@click.option("--state", type=click.Choice(STATES), default="waiting", show_default=True)
def list_(state: str) -> None:
    """List the latest proposals."""
    query = validate(ProposalFilter, {"state": state, "limit": 1_000})
    rows = [
        [
            each.id,
            ", ".join(subject.key for subject in each.subjects),
            each.author,
            f"{each.created_at:%Y-%m-%d %H:%M} UTC",
            printable(each.reason),
        ]
        for each in open_api().call(proposals.list_proposals, query).proposals
    ]
    print_table(["id", "changes", "author", "proposed", "reason"], rows)


@command.command()
@click.argument("id")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def show(id: str, as_json: bool) -> None:
    """Show each value before and after, and who would move."""
    (print_json if as_json else _print)(open_api().call(proposals.get_proposal, id))


@command.command()
@click.argument("id")
@_note_option
def approve(id: str, note: str) -> None:
    """Make the change that another editor proposed."""
    _print(open_api().call(proposals.approve_proposal, id, validate(Closing, {"note": note})))


@command.command()
@click.argument("id")
@_note_option
def reject(id: str, note: str) -> None:
    """Turn a proposal down."""
    _print(open_api().call(proposals.reject_proposal, id, validate(Closing, {"note": note})))


@command.command()
@click.argument("id")
@_note_option
def withdraw(id: str, note: str) -> None:
    """Take back a proposal of your own."""
    _print(open_api().call(proposals.withdraw_proposal, id, validate(Closing, {"note": note})))


def _print(proposal: Proposal) -> None:
    state = f"{proposal.state} by {proposal.closed_by}" if proposal.closed_by else proposal.state
    for what, why in [
        (f"Proposed by {proposal.author}", proposal.reason),
        (f"It is {state}", proposal.note),
    ]:
        click.echo(printable(f"{what}: {why}" if why else what))
    print_changes(proposal.changes)
