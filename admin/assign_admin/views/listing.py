"""The list of experiments."""

from collections import Counter

from assign.services.access.roles import Permission
from assign.services.alerts.messages import Alert
from assign.services.alerts.open_alerts import open_alerts
from assign.services.config.records import Experiment
from assign.services.health.checks import summarise_health
from assign.services.health.housekeeping import read_upkeep
from assign_admin.forms.form import Form
from assign_admin.presenters import snippets
from assign_admin.presenters.alerts import ALERT_LABELS
from assign_admin.views.results import summaries
from assign_admin.web import current
from assign_admin.web.paging import Paged
from assign_admin.web.routing import Answer, Pages

PAGE_SIZE = 20
TAGS_OFFERED = 12
_ORDER = ("running", "ended", "scheduled", "paused", "draft", "stopped", "archived")
_LISTED_IF_ANY = ("ended", "scheduled")
_EXAMPLE = {
    "key": "checkout",
    "groups": [{"key": "control", "weight": 50}, {"key": "treatment", "weight": 50}],
}

page = Pages()


@page("GET /experiments", Permission.READ)
def index() -> Answer:
    form = Form.submitted()
    found = _narrowed(search(form["q"]), form)
    counts = Counter[str](experiment.state for experiment in found)
    hidden = set() if form["stale"] else {"archived"}
    wanted = {form["status"]} if form["status"] in _ORDER else set(_ORDER) - hidden
    paged = Paged([experiment for experiment in found if experiment.state in wanted], PAGE_SIZE)
    return form.render(
        "experiments/list.html",
        paged=paged,
        unreadable=current.unreadable(Experiment),
        counts={s: counts[s] for s in _ORDER if counts[s] or s not in _LISTED_IF_ANY},
        total=sum(count for state, count in counts.items() if state not in hidden),
        tags=_commonest_tags(form["tag"]),
        health=summarise_health(current.worker(), paged.shown),
        upkeep=read_upkeep(current.database(), paged.shown),
        results=summaries(paged.shown),
        alerts=_alerts(found),
        alert_labels=ALERT_LABELS,
        example=None
        if current.config().snapshot.definitions
        else snippets.curl("/v1/experiments", _EXAMPLE),
    )


def _narrowed(found: list[Experiment], form: Form) -> list[Experiment]:
    if tag := form["tag"].lower():
        found = [experiment for experiment in found if tag in experiment.tags]
    if form["mine"]:
        me = current.account()
        found = [experiment for experiment in found if experiment.is_owned_by(me.email, me.name)]
    if form["stale"]:
        upkeep = read_upkeep(current.database(), found)
        found = [experiment for experiment in found if upkeep[experiment.key].stale]
    return found


def _commonest_tags(chosen: str) -> list[str]:
    counts = Counter(tag for each in current.experiments().values() for tag in each.tags)
    return sorted({chosen.lower(), *dict(counts.most_common(TAGS_OFFERED))} - {""})


def _alerts(found: list[Experiment]) -> list[Alert]:
    """Of these experiments. Proposals have a banner of their own."""
    keys = {experiment.key for experiment in found}
    alerts = open_alerts(current.database(), current.config())
    return [alert for alert in alerts if alert.data.get("experiment") in keys]


def search(query: str) -> list[Experiment]:
    """Those with every word of the query: running ones first, then by their latest change."""
    found = list(current.experiments().values())
    if words := set(query.casefold().split()):
        texts = (
            " ".join([e.key, e.name, e.owner, e.hypothesis, e.layer or "", *e.tags]) for e in found
        )
        pairs = list(zip(found, map(str.casefold, texts), strict=True))
        for word in words:
            pairs = [pair for pair in pairs if word in pair[1]]
        found = [experiment for experiment, _ in pairs]
    found.sort(key=lambda experiment: experiment.updated_at, reverse=True)
    found.sort(key=lambda experiment: _ORDER.index(experiment.state))
    return found
