"""What every page knows of proposals."""

from dataclasses import replace
from functools import wraps

from flask import url_for

from assign.services.config.proposals import ProposalSummary, Subject, waiting_proposals
from assign.services.config.transaction import Proposed
from assign_admin.web import cookies, current
from assign_admin.web.routing import Answer, Page

_PAUSED = "The pause is made. The rest is sent for approval."


def guarded(page: Page) -> Page:
    """A form whose change has to wait ends at its proposal, and never says that it was saved."""

    @wraps(page.view)
    def view(**arguments: str) -> Answer:
        try:
            return page.view(**arguments)
        except Proposed as held:
            url = url_for("proposals.show", proposal_id=held.proposal_id)
            return cookies.done(_PAUSED if held.paused else "Sent for approval.", url)

    return replace(page, view=view)


def waiting(kind: str | None = None, key: str = "") -> list[ProposalSummary]:
    """All, or those that change one record. Only editors see proposals."""
    found = waiting_proposals(current.database()) if current.can("EDIT") else []
    return [each for each in found if not kind or Subject(kind=kind, key=key) in each.subjects]
