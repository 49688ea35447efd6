"""Holdouts. A change of size is shown before it is saved."""

from flask import render_template, request, url_for

from assign.services.access.roles import Permission
from assign.services.config import holdouts
from assign.services.config.attachments import delete_unused, shared_unit
from assign.services.config.records import Holdout
from assign_admin.forms import pending_changes
from assign_admin.forms.field_codecs import NUMBER, PROSE, UNIT, optional
from assign_admin.forms.form import Form, RevisionForm, digest
from assign_admin.web import cookies, current
from assign_admin.web.paging import Paged
from assign_admin.web.routing import Answer, Pages

PAGE_SIZE = 15

page = Pages()


@page("GET /holdouts", Permission.READ)
def index() -> Answer:
    paged = Paged(current.records(Holdout), PAGE_SIZE)
    return render_template(
        "holdouts/list.html",
        paged=paged,
        members=current.members(Holdout),
        unreadable=current.unreadable(Holdout),
    )


@page("GET /holdouts/<key>", Permission.READ)
def show(key: str) -> Answer:
    holdout, members = current.record(Holdout, key), current.members(Holdout)[key]
    paged, unit = Paged(members, PAGE_SIZE), shared_unit(holdout, members)
    return render_template("holdouts/show.html", holdout=holdout, paged=paged, unit=unit)


@page("GET POST /new-holdout", Permission.EDIT)
def create() -> Answer:
    form = Form.submitted()
    if request.method == "POST":
        with form.checking():
            traffic, key = form.get("traffic", NUMBER), form["key"].strip()
            unit, about = form.get("unit", optional(UNIT)), form["description"]
            new = holdouts.NewHoldout(key=key, traffic=traffic, unit=unit, description=about)
            holdouts.create_holdout(current.database(), current.actor(), new)
            return cookies.done("The holdout is created.", url_for("holdouts.show", key=key))
    return form.render("holdouts/new.html")


@page("GET POST /holdouts/<key>/edit", Permission.EDIT)
def edit(key: str) -> Answer:
    holdout, fresh = current.record(Holdout, key), RevisionForm()
    fresh.put("traffic", holdout.traffic, NUMBER)
    fresh.put("description", holdout.description, PROSE)
    fresh.opened_at(holdout.revision, ["traffic", "description"])
    form = RevisionForm.submitted() if request.method == "POST" else fresh
    missed = pending_changes.missed_changes(holdout.kind, key, holdout.revision, form)
    if missed and form["do"] == "save":
        form.rebase(fresh)
    traffic, shown = None, ""
    with form.checking():
        change = holdouts.HoldoutChange(
            revision=holdout.revision,
            traffic=form.get("traffic", NUMBER),
            description=form.get("description", PROSE),
            reason=form.get("reason", PROSE),
        )
        traffic, shown = change.traffic, digest([holdout.revision, change.traffic])
        if form["do"] == "save" and form["previewed"] == shown and not (missed or form.errors):
            holdouts.change_holdout(current.database(), current.actor(), key, change)
            return cookies.done("The holdout is saved.", url_for("holdouts.show", key=key))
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
