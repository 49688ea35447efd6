from assign.api.endpoints import Call, Router
from assign.services.access.roles import Permission
from assign.services.config import proposals
from assign.services.config.proposals import Closing, Proposal, ProposalFilter, ProposalSummary
from assign.services.fields import Model

route = Router("Approvals")


class ProposalList(Model):
    proposals: list[ProposalSummary]


@route("GET /v1/proposals", Permission.EDIT)
def list_proposals(call: Call, query: ProposalFilter) -> ProposalList:
    """Changes that wait, or waited, for approval, newest first."""
    return ProposalList(proposals=proposals.list_proposals(call.database, query))


@route("GET /v1/proposals/{proposal_id}", Permission.EDIT)
def get_proposal(call: Call, proposal_id: str) -> Proposal:
    """One proposal, with each value before and after, and who would move."""
    return proposals.get_proposal(call.database, proposal_id)


@route("POST /v1/proposals/{proposal_id}/approve", Permission.EDIT, needs_body=False)
def approve_proposal(call: Call, proposal_id: str, body: Closing) -> Proposal:
    """Make the proposed change.

    Answers 403 to its author, and 409 if it is stale or closed.
    """
    return proposals.approve(call.database, call.actor, proposal_id, body)


@route("POST /v1/proposals/{proposal_id}/reject", Permission.EDIT, needs_body=False)
def reject_proposal(call: Call, proposal_id: str, body: Closing) -> Proposal:
    """Turn a proposal down."""
    return proposals.reject(call.database, call.actor, proposal_id, body)


@route("POST /v1/proposals/{proposal_id}/withdraw", Permission.EDIT, needs_body=False)
def withdraw_proposal(call: Call, proposal_id: str, body: Closing) -> Proposal:
    """Take back a proposal of your own."""
    return proposals.withdraw(call.database, call.actor, proposal_id, body)
