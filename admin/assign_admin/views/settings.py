"""The store's name, and whether it requires approval."""

from flask import request, url_for

from assign.services.access.roles import Permission
from assign.services.config.store_settings import StoreSettingsChange, change_settings, get_settings
from assign_admin.forms.form import Form
from assign_admin.web import cookies, current
from assign_admin.web.routing import Answer, Pages

page = Pages()


@page("GET POST /settings", Permission.ADMINISTER)
def index() -> Answer:
    if request.method != "POST":
        settings = get_settings(current.database())
        shown = {"name": settings.name, "require_approval": "yes" * settings.require_approval}
        form = Form(shown | {f"base.{name}": text for name, text in shown.items()})
        return form.render("settings.html")
    form = Form.submitted()
    typed = {"name": form["name"].strip(), "require_approval": bool(form["require_approval"])}
    # Only what was edited, so that an old tab cannot turn approval off along with a new name.
    edited = {name: value for name, value in typed.items() if form[name] != form[f"base.{name}"]}
    with form.checking():
        change = StoreSettingsChange.model_validate(edited)
        change_settings(current.database(), current.actor(), change)
        notice = "The settings are saved." if edited else "Nothing was changed."
        return cookies.done(notice, url_for("settings.index"))
    return form.render("settings.html")
