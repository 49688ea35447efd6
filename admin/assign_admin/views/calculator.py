"""The sample size calculator, apart from any experiment."""

import re

from assign.services.access.roles import Permission
from assign_admin.forms import sample_size_form
from assign_admin.forms.field_codecs import NUMBER, WHOLE, Codec
from assign_admin.forms.form import Form
from assign_admin.web.routing import Answer, Pages

page = Pages()


def _read_weights(text: str) -> list[float]:
    """Commas separate only where nothing else does, so a decimal comma makes no extra group."""
    separator = next((each for each in (r"[/:;]", r",\s") if re.search(each, text)), ",")
    return list(map(NUMBER.read, re.split(separator, text)))


_WEIGHTS = Codec("weights", str, _read_weights)
_DEFAULTS = {"weights": "50 / 50", "traffic": "100", "goals": "1", "end": "open"}


@page("GET /calculator", Permission.READ)
def index() -> Answer:
    form = Form.submitted()
    form.values = sample_size_form.DEFAULTS | _DEFAULTS | form.values
    plan = sample_size_form.calculate(
        form,
        form.get("weights", _WEIGHTS),
        form.get("traffic", NUMBER),
        goals=form.get("goals", WHOLE),
        has_planned_end=form["end"] == "planned",
    )
    return form.render("calculator.html", plan=plan)
