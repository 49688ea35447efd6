"""An experiment's live samples, with the groups side by side."""

from collections import defaultdict
from datetime import UTC, datetime
from typing import NamedTuple

from assign.audit import Sample
from assign.audit.reservoirs.base import Json
from assign.services.access.roles import Permission
from assign.services.fields import validate
from assign.services.reviews.blinding import ShownEvent
from assign.services.reviews.reviews import list_draw_ids
from assign.services.samples.answers import Samples
from assign.services.samples.estimates import EstimateQuery, estimate_groups
from assign.services.samples.exports import sample_lines
from assign.services.samples.live_samples import DayRange, read_samples
from assign_admin.forms import review_form
from assign_admin.forms.form import Form
from assign_admin.presenters import snippets
from assign_admin.presenters.charts import histograms
from assign_admin.web import current
from assign_admin.web.downloads import attachment
from assign_admin.web.paging import Paged
from assign_admin.web.routing import Answer, Pages

EVENTS_PER_PAGE = 15
USERS_PER_PAGE = 5

page = Pages()


class Unit(NamedTuple):
    """What was ranked: one event, or one user with their events in order of time."""

    key: str
    probability: float
    events: list[ShownEvent]


@page("GET /experiments/<key>/samples", Permission.READ)
def index(key: str) -> Answer:
    experiment, form = current.experiment(key), Form.submitted()
    samplers = review_form.samplers(experiment)
    form.values["sampler"] = form["sampler"] or next(iter(samplers), "")
    phases, shown = review_form.phases(form, experiment), None
    if form["sampler"]:
        with form.checking():
            days = DayRange.model_validate(review_form.days(form))
            current.worker().catch_up()
            shown = _shown(read_samples(current.database(), key, form["sampler"], days))
    event = {
        "id": "order-1001",
        "user_id": "user-42",
        "time": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
        "name": "purchase",
        "value": 59.9,
        "experiment": key,
    }
    return form.render(
        "reviews/samples.html",
        experiment=experiment,
        samplers=samplers,
        phases=phases,
        shown=shown,
        open_draws=sum(not closed for _, closed in list_draw_ids(current.database(), key)),
        example=snippets.curl("/v1/events", {"events": [event]}),
    )


@page("GET /experiments/<key>/samples.csv", Permission.READ)
def export(key: str) -> Answer:
    current.experiment(key)
    form = Form.submitted()
    days = validate(DayRange, review_form.days(form))
    current.worker().catch_up()
    samples = read_samples(current.database(), key, form["sampler"], days)
    return attachment(f"{key}-{form['sampler']}.csv", sample_lines(samples, "csv"))


def _shown(samples: Samples) -> dict[str, object]:
    counts = {key: len({e.unit for e in sample.events}) for key, sample in samples.groups.items()}
    size = USERS_PER_PAGE if samples.sampler.kind == "users" else EVENTS_PER_PAGE
    paged = Paged(range(max(counts.values())), size)
    return {
        "samples": samples,
        "counts": counts,
        "paged": paged,
        "units": {key: _units(sample, paged) for key, sample in samples.groups.items()},
        "estimates": estimate_groups(samples, EstimateQuery(percentiles="50")).groups,
        "plots": histograms(samples.groups),
    }


def _units(sample: Sample[Json], paged: Paged[int]) -> list[Unit]:
    members = defaultdict(list)
    for event in sample.events:
        members[event.unit].append(event)
    units = []
    for key, own in list(members.items())[paged.first - 1 : paged.last]:
        events = sorted((ShownEvent.of(event.item) for event in own), key=lambda e: e.time)
        units.append(Unit(key, own[0].unit_probability, events))
    return units
