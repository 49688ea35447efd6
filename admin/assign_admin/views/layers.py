"""Layers, each with a map of its used and free traffic."""

from collections.abc import Sequence

from flask import render_template, request, url_for

from assign.services.access.roles import Permission
from assign.services.config import layers
from assign.services.config.attachments import delete_unused, layer_ranges, shared_unit
from assign.services.config.catalog import Unreadable
from assign.services.config.records import Experiment, Layer
from assign_admin.forms import pending_changes
from assign_admin.forms.field_codecs import PROSE, UNIT, optional
from assign_admin.forms.form import Form, RevisionForm
from assign_admin.presenters import buckets, charts
from assign_admin.web import cookies, current
from assign_admin.web.paging import Paged
from assign_admin.web.routing import Answer, Pages

PAGE_SIZE = 15

page = Pages()


@page("GET /layers", Permission.READ)
def index() -> Answer:
    paged, members = Paged(current.records(Layer), PAGE_SIZE), current.members(Layer)
    maps = {layer.key: _Map(layer.key, members[layer.key]) for layer in paged.shown}
    return render_template(
        "layers/list.html", paged=paged, maps=maps, unreadable=current.unreadable(Layer)
    )


@page("GET /layers/<key>", Permission.READ)
def show(key: str) -> Answer:
    layer, members = current.record(Layer, key), current.members(Layer)[key]
    return render_template(
        "layers/show.html", layer=layer, map=_Map(key, members), unit=shared_unit(layer, members)
    )


@page("GET POST /new-layer", Permission.EDIT)
def create() -> Answer:
    form = Form.submitted()
    if request.method == "POST":
        with form.checking():
            key, unit = form["key"].strip(), form.get("unit", optional(UNIT))
            new = layers.NewLayer(key=key, unit=unit, description=form["description"])
            layers.create_layer(current.database(), current.actor(), new)
            return cookies.done("The layer is created.", url_for("layers.show", key=new.key))
    return form.render("layers/edit.html", layer=None, missed=[])


@page("GET POST /layers/<key>/edit", Permission.EDIT)
def edit(key: str) -> Answer:
    layer, fresh = current.record(Layer, key), RevisionForm()
    fresh.put("description", layer.description, PROSE)
    fresh.opened_at(layer.revision, ["description"])
    form = RevisionForm.submitted() if request.method == "POST" else fresh
    if missed := pending_changes.missed_changes(layer.kind, key, layer.revision, form):
        form.rebase(fresh)
    elif request.method == "POST":
        with form.checking():
            description = form.get("description", PROSE)
            change = layers.LayerChange(revision=layer.revision, description=description)
            layers.change_layer(current.database(), current.actor(), key, change)
            return cookies.done("The layer is saved.", url_for("layers.show", key=key))
    return form.render("layers/edit.html", layer=layer, missed=missed)


@page("POST /layers/<key>/delete", Permission.EDIT)
def delete(key: str) -> Answer:
    delete_unused(current.database(), current.actor(), Layer, key)
    return cookies.done("The layer is deleted.", url_for("layers.index"))


def percent_free(members: Sequence[Experiment | Unreadable]) -> float:
    return buckets.percent_of(layers.free_ranges(members))


class _Map:
    def __init__(self, key: str, members: list[Experiment]) -> None:
        self.unreadable = current.unreadable_members(Layer, key)
        self.members = sorted(
            members, key=lambda member: (not layer_ranges(member), layer_ranges(member))
        )
        self.percent_free = percent_free([*members, *self.unreadable])
        self.colours = {
            m.key: charts.colour(i) for i, m in enumerate(self.members) if layer_ranges(m)
        }
        self.segments = [
            segment
            for member in self.members
            if layer_ranges(member)
            for segment in buckets.segments(
                layer_ranges(member), self.colours[member.key], member.key
            )
        ]
