"""Erasing one user's data. The id travels in POST bodies only, so that no URL or cookie has it."""

from flask import request

from assign.services.access.roles import Permission
from assign.services.data.erasures import NewErasure, erase_user, list_erasures
from assign.services.ingest.exposure_exports import user_exposures
from assign_admin.forms.form import Form
from assign_admin.web import current
from assign_admin.web.routing import Answer, Pages

page = Pages()


@page("GET POST /erasures", Permission.ADMINISTER, resumable=True)
def index() -> Answer:
    form, exposures, erased = Form(), None, None
    if request.method == "POST":
        form = Form.submitted()
        with form.checking():
            new = NewErasure.model_validate(form.pick("user_id", "reason"))
            if form["confirmed"]:
                form, erased = Form(), erase_user(current.worker(), current.actor(), new)
            else:
                experiments = list(current.experiments().values())
                exposures = user_exposures(current.worker(), experiments, new.user_id)
    listed = list_erasures(current.database())
    return form.render("erasures.html", erasures=listed, exposures=exposures, erased=erased)
