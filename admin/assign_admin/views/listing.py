"""The list of experiments."""

from flask import render_template

from assign.services.roles import Permission
from assign_admin import current
from assign_admin.routing import Answer, Pages

page = Pages()


@page("GET /", Permission.READ)
def index() -> Answer:
    return render_template("experiments/list.html", experiments=current.experiments())
