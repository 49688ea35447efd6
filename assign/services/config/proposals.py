"""Reading, approving and closing proposals. `config_transaction` makes them.

A proposal holds each record as it was and as it would be. Approving stores those very records, and
only if what they were worked out from still stands.
"""

from datetime import UTC, datetime
from typing import Annotated, Literal, get_args

from pydantic import Field

from assign.errors import Conflict, Forbidden, Invalid, NotFound
from assign.services.access.authorship import acts_for
from assign.services.config import catalog
from assign.services.config.attachments import attached
from assign.services.config.edits import Edit, redated
from assign.services.config.metrics import check_ratios
from assign.services.config.previews import EditPreview, preview_edit
from assign.services.config.records import Experiment, Holdout, Metric
from assign.services.config.transaction import Transaction, config_transaction
from assign.services.config.transfer.config_files import refuse_shared_salts
from assign.services.fields import Model, Prose, Time, is_id
from assign.services.json_input import same_json
from assign.store.config import proposals
from assign.store.database import Connection, Database

State = Literal["waiting", "approved", "rejected", "withdrawn", "stale"]
STATES: tuple[State, ...] = get_args(State)


class Subject(Model):
    kind: str
    key: str


class ProposalSummary(Model):
    id: str
    state: State
    """`stale` means that something it was worked out from has changed since."""
    author: str
    reason: str
    created_at: Time
    closed_at: Time | None
    closed_by: str | None
    note: str
    """What whoever closed it said, or why it is stale."""
    subjects: list[Subject]
    """The records that it changes."""


class Proposal(ProposalSummary):
    changes: list[EditPreview]


class ProposalFilter(Model):
    state: State | None = None
    limit: Annotated[int, Field(ge=1, le=1_000)] = 100


class Closing(Model):
    note: Prose = ""


class _Stale(Exception):
    pass


def list_proposals(database: Database, query: ProposalFilter) -> list[ProposalSummary]:
    """Newest first."""
    with database.read() as connection:
        states = [query.state] if query.state else STATES
        rows = proposals.summaries(connection, states, query.limit)
    return [ProposalSummary(**row) for row in rows]


def waiting_proposals(database: Database) -> list[ProposalSummary]:
    """All of them, newest first."""
    with database.read() as connection:
        return [ProposalSummary(**row) for row in proposals.waiting(connection)]


def get_proposal(database: Database, id: str) -> Proposal:
    return proposal_with_edits(database, id)[0]


def proposal_with_edits(database: Database, id: str) -> tuple[Proposal, list[Edit]]:
    with database.read() as connection:
        row = _stored(connection, id)
    edits = list(map(Edit.read, row.pop("edits")))
    return Proposal(**row, changes=list(map(preview_edit, edits))), edits


def is_author(database: Database, actor: str, proposal: ProposalSummary) -> bool:
    with database.read() as connection:
        return acts_for(connection, actor, proposal.author)


def approve(database: Database, actor: str, id: str, closing: Closing) -> Proposal:
    with database.read() as connection:
        author = _stored(connection, id)["author"]
        if acts_for(connection, actor, author):
            how = "" if actor == author else f", and {actor} counts as the same person"
            raise Forbidden(
                f"{author} proposed this{how}; another editor must approve it", code="own_proposal"
            )
    try:
        with config_transaction(database, author, needs_no_approval=True) as transaction:
            row = _close(transaction.connection, actor, id, "approved", closing.note)
            transaction.reason = row["reason"]
            transaction.approval = {"approved_by": actor, "proposal_id": id}
            stored = redated(row["edits"], row["created_at"], transaction.time)
            try:
                _save(transaction, list(map(Edit.read, stored)))
            except (Conflict, Invalid) as error:
                raise _Stale(error.message) from error
    except _Stale as cause:
        with database.write(incidental=True) as connection:
            proposals.close(connection, id, "stale", datetime.now(UTC), None, str(cause))
            row = _stored(connection, id)
        raise _closed(row) from cause
    return get_proposal(database, id)


def reject(database: Database, actor: str, id: str, closing: Closing) -> Proposal:
    with database.write() as connection:
        _close(connection, actor, id, "rejected", closing.note)
    return get_proposal(database, id)


def withdraw(database: Database, actor: str, id: str, closing: Closing) -> Proposal:
    with database.write() as connection:
        if not acts_for(connection, actor, _stored(connection, id)["author"]):
            raise Forbidden("only its author can withdraw a proposal; reject it instead")
        _close(connection, actor, id, "withdrawn", closing.note)
    return get_proposal(database, id)


def _stored(connection: Connection, id: str) -> proposals.Row:
    row = proposals.get(connection, id) if is_id(id) else None
    if row is None:
        raise NotFound(f"no proposal {id!r}", code="unknown_proposal")
    return row


def _close(connection: Connection, actor: str, id: str, state: State, note: str) -> proposals.Row:
    row = _stored(connection, id)
    if not proposals.close(connection, id, state, datetime.now(UTC), actor, note):
        raise _closed(_stored(connection, id))
    return row


def _closed(row: proposals.Row) -> Conflict:
    if row["state"] == "stale":
        message = f"this proposal is stale, as {row['note']}; make the change again"
        return Conflict(message, code="stale_proposal")
    message = f"this proposal was already {row['state']} by {row['closed_by']}"
    return Conflict(message, code="closed_proposal")


def _save(transaction: Transaction, edits: list[Edit]) -> None:
    """A proposal goes stale by itself with its own records. Here, others can stand in its way."""
    connection = transaction.connection
    unsaved = {after.key: after for *_, after in edits if isinstance(after, Experiment)}
    for action, before, after in edits:
        current = catalog.find(connection, type(after), after.key)
        if not same_json(*(each and each.document() for each in (current, before))):
            raise _Stale(f"{after.kind} {after.key!r} has changed")
        if isinstance(after, Experiment) and attached(connection, after, unsaved) != after:
            raise _Stale(f"the layer or holdout of {after.key!r} has changed")
        if current:
            transaction.replace(current, after, action)
        else:
            transaction.add(after, action)
    for *_, after in edits:
        if isinstance(after, Metric):
            check_ratios(connection, after)
        elif isinstance(after, Holdout):
            for member in catalog.every(connection, Experiment, holdout=after.key):
                if member.holdout_share and member.holdout_share.traffic != after.traffic:
                    raise _Stale(f"{member.key!r} has joined holdout {after.key!r}")
    if any(edit.before is None for edit in edits):
        refuse_shared_salts(transaction)
