"""Support: what each experiment decides for one user at one time, beside what was recorded."""

from collections import defaultdict
from datetime import datetime
from typing import Any

from assign.engine.units import unit_of
from assign.engine.user_ids import user_id_text
from assign.services.access.roles import Permission
from assign.services.config.explanations import explain_decision
from assign.services.health.user_lookup import find_units, read_user_past
from assign.services.ingest.exposure_exports import user_exposures
from assign_admin.forms.field_codecs import ATTRIBUTES, TIME
from assign_admin.forms.form import Form
from assign_admin.views.listing import search
from assign_admin.web import blindness, current
from assign_admin.web.paging import Paged
from assign_admin.web.routing import Answer, Pages

PAGE_SIZE = 15
WAIT_SECONDS = 5

page = Pages()


@page("GET /lookup", Permission.READ)
def index() -> Answer:
    form = Form.submitted()
    if "user_id" in form.values:
        with form.checking():
            at, attributes = form.get("at", TIME), form.get("attributes", ATTRIBUTES)
            user_id = user_id_text(form["user_id"])
            if not form.errors:
                return _show(form, user_id, attributes, at and datetime.fromisoformat(at))
    return form.render("lookup.html", paged=None)


def _show(form: Form, user_id: str, attributes: dict[str, Any], at: datetime | None) -> Answer:
    found = blindness.without_withheld(search(form["q"]))
    stored = current.worker().backlog.catch_up(WAIT_SECONDS)
    by_unit = defaultdict(list)
    for experiment in found:
        by_unit[experiment.unit].append(experiment)
    attributes = attributes | find_units(current.database(), by_unit, user_id, attributes, at)
    exposures = defaultdict(list)
    for unit, experiments in by_unit.items():
        # An id that is no user of any such unit may be one itself.
        unit_id = unit_of(unit, user_id, attributes) or user_id
        for exposure in user_exposures(current.worker(), experiments, unit_id):
            if exposure.unit_id == unit_id:
                exposures[exposure.experiment].append(exposure)
                if unit_of(unit, user_id, attributes) is None:
                    attributes[unit] = unit_id
    paged = Paged(sorted(found, key=lambda experiment: experiment.key not in exposures), PAGE_SIZE)
    decisions = {
        experiment.key: explain_decision(
            current.database(), experiment.key, user_id, attributes, at
        )
        for experiment in paged.shown
    }
    blindness.record_look(list(decisions))
    past = read_user_past(current.database(), list(decisions), user_id, attributes)
    return form.render(
        "lookup.html",
        is_behind=stored.behind or bool(stored.silent_replicas),
        past=past,
        paged=paged,
        decisions=decisions,
        exposures=dict(exposures),
        at=at,
    )
