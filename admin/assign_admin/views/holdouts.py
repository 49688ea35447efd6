"""Holdouts. A change of size is shown before it is saved."""

from flask import render_template, request, url_for

from assign.errors import Conflict
from assign.services import holdouts
from assign.services.attachments import delete_unused
from assign.services.records import Holdout
from assign.services.roles import Permission
from assign_admin import cookies, current, proposals
from assign_admin.field_codecs import NUMBER, PROSE
from assign_admin.forms import Form, digest
from assign_admin.paging import Paged
from assign_admin.routing import Answer, Pages

PAGE_SIZE = 15

page = Pages()


@page("GET /holdouts", Permission.READ)
def index() -> Answer:
    paged = Paged(current.records(Holdout), PAGE_SIZE)
    return render_template("holdouts/list.html", paged=paged, members=current.members(Holdout))


@page("GET /holdouts/<key>", Permission.READ)
def show(key: str) -> Answer:
    holdout, paged = current.record(Holdout, key), Paged(current.members(Holdout)[key], PAGE_SIZE)
    return render_template("holdouts/show.html", holdout=holdout, paged=paged)


@page("GET POST /new-holdout", Permission.EDIT)
def create() -> Answer:
    form = Form.submitted()
    if request.method == "POST":
        with form.checking():
            traffic, key = form.get("traffic", NUMBER), form["key"].strip()
            new = holdouts.NewHoldout(key=key, traffic=traffic, description=form["description"])
            holdouts.create_holdout(current.database(), current.actor(), new)
            return cookies.done("The holdout is created.", url_for("holdouts.show", key=key))
    return form.render("holdouts/new.html")


@page("GET POST /holdouts/<key>/edit", Permission.EDIT)
def edit(key: str) -> Answer:
    holdout, form = current.record(Holdout, key), Form.submitted()
    if request.method != "POST":
        form = Form({"revision": str(holdout.revision)})
    for name, codec in (("traffic", NUMBER), ("description", PROSE)):
        # An untouched field follows the store, so it cannot undo a colleague's change.
        if request.method != "POST" or form[f"base.{name}"] == digest(form[name]):
            form.put(name, getattr(holdout, name), codec)
            form.values[f"base.{name}"] = digest(form[name])
    missed = proposals.missed_changes(holdout.kind, key, holdout.revision, form)
    traffic, shown = None, ""
    with form.checking():
        change = holdouts.HoldoutChange(
            revision=holdout.revision,
            traffic=form.get("traffic", NUMBER),
            description=form.get("description", PROSE),
        )
        traffic, shown = change.traffic, digest([holdout.revision, change.traffic])
        if form["do"] == "save" and not form.errors:
            if form["previewed"] == shown:
                holdouts.change_holdout(current.database(), current.actor(), key, change)
                return cookies.done("The holdout is saved.", url_for("holdouts.show", key=key))
            form.status = Conflict.status if missed else form.status
    return form.render(
        "holdouts/edit.html",
        holdout=holdout,
        traffic=traffic,
        shown=shown,
        missed=missed,
        running=[member for member in current.members(Holdout)[key] if member.status == "running"],
    )


@page("POST /holdouts/<key>/delete", Permission.EDIT)
def delete(key: str) -> Answer:
    delete_unused(current.database(), current.actor(), Holdout, key)
    return cookies.done("The holdout is deleted.", url_for("holdouts.index"))
