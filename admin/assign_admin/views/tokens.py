"""API tokens."""

from flask import request, url_for

from assign.services.access import staff_tokens, tokens
from assign.services.access.roles import Permission
from assign_admin.forms.form import Form
from assign_admin.web import cookies, current
from assign_admin.web.routing import Answer, Pages

page = Pages()


@page("GET POST /tokens", Permission.ADMINISTER)
def index() -> Answer:
    form, issued = Form(), None
    if request.method == "POST":
        form = Form.submitted()
        with form.checking():
            origins = form["origins"].replace(",", " ").split()
            new = tokens.NewToken.model_validate(
                {"name": form["name"].strip(), "role": form["role"], "origins": origins}
            )
            form, issued = Form(), tokens.create_token(current.database(), current.actor(), new)
    newest_first = tokens.list_tokens(current.database())[::-1]
    listed = sorted(newest_first, key=lambda token: bool(token.revoked_at))
    lapses = staff_tokens.lapses(current.database(), current.settings())
    return form.render("accounts/tokens.html", tokens=listed, issued=issued, lapses=lapses)


@page("POST /tokens/<token_id>/revoke", Permission.ADMINISTER)
def revoke(token_id: str) -> Answer:
    token = tokens.revoke_token(current.database(), current.actor(), token_id)
    return cookies.done(f"The token {token.name} is revoked.", url_for("tokens.index"))
