"""The sample size calculator, apart from any experiment."""

import re

from assign.services.roles import Permission
from assign_admin import planning
from assign_admin.field_codecs import NUMBER, Codec
from assign_admin.forms import Form
from assign_admin.routing import Answer, Pages

_WEIGHTS = Codec("weights", str, lambda text: list(map(NUMBER.read, re.split("[,:/]", text))))

page = Pages()


@page("GET /calculator", Permission.READ)
def index() -> Answer:
    form = Form.submitted()
    form.values = planning.DEFAULTS | {"weights": "50 / 50", "traffic": "100"} | form.values
    plan = planning.plan(form, form.get("weights", _WEIGHTS), form.get("traffic", NUMBER))
    return form.render("calculator.html", plan=plan)
