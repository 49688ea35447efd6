"""The first page: the experiments or, for a reviewer, what waits for them."""

from flask import request

from assign.services.access.roles import Permission
from assign_admin.views import listing, reviews
from assign_admin.web import current
from assign_admin.web.routing import Answer, Pages

page = Pages()


@page("GET /", Permission.READ)
def index() -> Answer:
    is_search = "q" in request.args or "status" in request.args
    return listing.index() if is_search or current.can("EDIT") else reviews.index()
