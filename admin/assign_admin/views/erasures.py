"""Erasing one user's data. The id travels in POST bodies only, so that no URL or cookie has it."""

from flask import request

from assign.engine.units import USER_ID
from assign.services.access.roles import Permission
from assign.services.data.erasures import NewErasure, erase_user, list_erasures, plan_erasure
from assign.services.ingest.exposure_exports import user_exposures
from assign_admin.forms.form import Form
from assign_admin.web import current
from assign_admin.web.routing import Answer, Pages

page = Pages()


@page("GET POST /erasures", Permission.ADMINISTER, resumable=True)
def index() -> Answer:
    form, exposures, erased, plan = Form(), None, None, None
    experiments = list(current.experiments().values())
    units = {experiment.key: experiment.unit for experiment in experiments}
    if request.method == "POST":
        form = Form.submitted()
        with form.checking():
            new = NewErasure.model_validate(
                form.pick("user_id", "reason") | {"unit": form["unit"] or USER_ID}
            )
            if form["confirmed"]:
                form, erased = Form(), erase_user(current.worker(), current.actor(), new)
            else:
                plan = plan_erasure(current.worker(), new)
                exposures = [
                    each
                    for each in user_exposures(current.worker(), experiments, new.user_id)
                    if {(USER_ID, each.user_id), (units[each.experiment], each.unit_id)}
                    & set(plan.subjects)
                ]
    listed = list_erasures(current.database())
    return form.render(
        "erasures.html",
        erasures=listed,
        exposures=exposures,
        erased=erased,
        plan=plan,
        units={unit: unit for unit in [USER_ID, *units.values()]},
    )
