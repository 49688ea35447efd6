"""Metrics: what experiments are judged by."""

import json
import shlex

from flask import render_template, request, url_for

from assign.errors import Invalid
from assign.services.access.roles import Permission
from assign.services.config import metrics
from assign.services.config.history import HistoryQuery, read_history
from assign.services.config.records import Metric
from assign.services.config.settings.metric_settings import FILTER_OPERATORS
from assign.services.fields import validate
from assign.services.results.metric_data import seen_events
from assign_admin.forms import pending_changes
from assign_admin.forms.metric_form import MetricForm
from assign_admin.presenters import conditions
from assign_admin.presenters import metrics as words
from assign_admin.web import cookies, current
from assign_admin.web.paging import Paged
from assign_admin.web.routing import Answer, Pages

PAGE_SIZE = 25

page = Pages()


@page("GET /metrics", Permission.READ)
def index() -> Answer:
    return render_template(
        "metrics/list.html",
        paged=Paged(metrics.list_metrics(current.database()), PAGE_SIZE),
        unreadable=current.unreadable(Metric),
        words=words,
    )


@page("GET /metrics/<key>", Permission.READ)
def show(key: str) -> Answer:
    metric = metrics.get_metric(current.database(), key)
    query = {"kind": Metric.kind, "key": key, "before_id": request.args.get("before"), "limit": 10}
    parts = [metrics.get_metric(current.database(), part) for part in metric.parts]
    events, seen = [each.event for each in parts or [metric]], seen_events(current.database())
    return render_template(
        "metrics/show.html",
        metric=metric,
        experiments=current.experiments(),
        history=read_history(current.database(), validate(HistoryQuery, query)),
        seen={name: seen.get(name) for name in dict.fromkeys(events) if name},
        snippet=_snippet(metric),
        loading=f"assign load events past.csv --set {shlex.quote(f'name={metric.event}')}",
        words=words,
    )


@page("GET POST /new-metric", Permission.EDIT)
def create() -> Answer:
    if request.method != "POST":
        return _show_form(MetricForm.new({"kind": "conversion", "better": "higher"}))
    form = MetricForm.submitted()
    if form["do"] == "save":
        with form.checking():
            new = metrics.NewMetric(key=form["key"].strip(), **form.read())
            if new.key in current.config().metrics:
                raise Invalid("another metric has this key", field="key")
            if not form.errors:
                metrics.create_metric(current.database(), current.actor(), new)
                return cookies.done("The metric is created.", url_for("metrics.show", key=new.key))
    return _show_form(form)


@page("GET POST /metrics/<key>/edit", Permission.EDIT)
def edit(key: str) -> Answer:
    metric = metrics.get_metric(current.database(), key)
    if request.method != "POST":
        return _show_form(MetricForm.editing(metric), metric)
    form = MetricForm.submitted()
    if form["do"] != "save":
        return _show_form(form, metric)
    if missed := pending_changes.missed_changes(Metric.kind, key, metric.revision, form):
        form.rebase(MetricForm.editing(metric))
        return _show_form(form, metric, missed=missed)
    with form.checking():
        basis = {"revision": metric.revision, "reason": form["reason"]}
        change = metrics.MetricChange.model_validate(form.read() | basis)
        if not form.errors:
            metrics.change_metric(current.database(), current.actor(), key, change)
            return cookies.done("The metric is saved.", url_for("metrics.show", key=key))
    return _show_form(form, metric)


@page("POST /metrics/<key>/delete", Permission.EDIT)
def delete(key: str) -> Answer:
    metrics.delete_metric(current.database(), current.actor(), key)
    return cookies.done("The metric is deleted.", url_for("metrics.index"))


def _show_form(form: MetricForm, metric: Metric | None = None, **context: object) -> Answer:
    form.rearrange(form["do"])
    others = [each for each in current.config().metrics.values() if each.key != form["key"]]
    return form.render(
        "metrics/edit.html",
        metric=metric,
        kinds=words.KINDS,
        event_names=_event_names(),
        operators={op: conditions.OPERATOR_WORDS[op] for op in FILTER_OPERATORS},
        parts={each.key: each.name or each.key for each in others if not each.is_ratio},
        started=_started_with(metric.key) if metric else [],
        **context,
    )


def _event_names() -> list[str]:
    """What the form suggests."""
    return sorted(current.config().metric_events.union(seen_events(current.database())))


def _started_with(key: str) -> list[str]:
    """The experiments past their draft that name it, or a ratio of it."""
    keys = {key} | {each.key for each in current.config().metrics.values() if key in each.parts}
    return [
        experiment.key
        for experiment in current.experiments().values()
        if experiment.status != "draft" and any(each.key in keys for each in experiment.metrics)
    ]


def _snippet(metric: Metric) -> str:
    value = ", value=19.99" if metric.measure == "sum" else ""
    return f"client.track(user_id, {json.dumps(metric.event, ensure_ascii=False)}{value})"
