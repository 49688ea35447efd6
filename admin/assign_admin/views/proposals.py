"""Changes that wait for another editor."""

from flask import render_template, request, url_for

from assign.errors import Invalid
from assign.services.access.roles import Permission
from assign.services.config import proposals
from assign.services.config.proposals import Closing, ProposalFilter
from assign_admin.forms.form import Form
from assign_admin.forms.pending_changes import shown_edits
from assign_admin.web import cookies, current
from assign_admin.web.paging import Paged
from assign_admin.web.routing import Answer, Pages

PAGE_SIZE = 20
_STEPS = {
    "approve": (proposals.approve, "Approved. The change is made."),
    "reject": (proposals.reject, "The proposal is rejected."),
    "withdraw": (proposals.withdraw, "The proposal is withdrawn."),
}

page = Pages()


@page("GET /proposals", Permission.EDIT)
def index() -> Answer:
    latest = proposals.list_proposals(current.database(), ProposalFilter(limit=1_000))
    closed = [each for each in latest if each.state != "waiting"]
    listed = proposals.waiting_proposals(current.database()) + closed
    return render_template("proposals/list.html", paged=Paged(listed, PAGE_SIZE))


@page("GET POST /proposals/<proposal_id>", Permission.EDIT)
def show(proposal_id: str) -> Answer:
    database, actor, form = current.database(), current.actor(), Form()
    if request.method == "POST":
        form = Form.submitted()
        with form.checking():
            if form["do"] not in _STEPS:
                raise Invalid("choose what to do with it")
            close, notice = _STEPS[form["do"]]
            close(database, actor, proposal_id, Closing(note=form["note"].strip()))
            return cookies.done(notice, url_for("proposals.show", proposal_id=proposal_id))
    proposal, edits = proposals.proposal_with_edits(database, proposal_id)
    return form.render(
        "proposals/show.html",
        proposal=proposal,
        edits=shown_edits(edits),
        is_own=proposals.is_author(database, actor, proposal),
    )
