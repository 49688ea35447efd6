"""Inviting, changing and disabling people."""

from flask import request, url_for

from assign.errors import Conflict
from assign.services.access import accounts, identities, invitations, sessions
from assign.services.access.roles import Permission
from assign.services.fields import validate
from assign_admin.forms.form import Form
from assign_admin.web import cookies, current
from assign_admin.web.routing import Answer, Pages

page = Pages()


@page("GET POST /people", Permission.ADMINISTER)
def index() -> Answer:
    if request.method != "POST":
        return _show()
    sessions.require_passwords(current.settings())
    form = Form.submitted()
    with form.checking():
        invitation = invitations.Invitation.model_validate(form.pick("email", "role"))
        link = invitations.invite(current.database(), current.actor(), invitation)
        return _show(link=link, link_for=invitation.email)
    return _show(form)


@page("POST /people/<account_id>/role", Permission.ADMINISTER)
def change_role(account_id: str) -> Answer:
    _refuse_linked(account_id)
    change = validate(accounts.RoleChange, Form.submitted().pick("role"))
    account = accounts.change_role(current.database(), current.actor(), account_id, change)
    onward = "home.index" if account.id == current.account().id else "people.index"
    return cookies.done(f"The role of {account.label} is now {account.role}.", url_for(onward))


@page("POST /people/<account_id>/disable", Permission.ADMINISTER)
def disable(account_id: str) -> Answer:
    account = accounts.disable_account(current.database(), current.actor(), account_id)
    return cookies.done(f"{account.label} is disabled and signed out.", url_for("people.index"))


@page("POST /people/<account_id>/enable", Permission.ADMINISTER)
def enable(account_id: str) -> Answer:
    account = accounts.enable_account(current.database(), current.actor(), account_id)
    return cookies.done(f"{account.label} is enabled.", url_for("people.index"))


@page("POST /people/<account_id>/reset", Permission.ADMINISTER)
def reset(account_id: str) -> Answer:
    sessions.require_passwords(current.settings())
    _refuse_linked(account_id)
    link = invitations.reset_password(current.database(), current.actor(), account_id)
    owner = invitations.link_account(current.database(), link.code)
    return _show(link=link, link_for=owner and owner.email)


@page("POST /people/<account_id>/unlink", Permission.ADMINISTER)
def unlink(account_id: str) -> Answer:
    account = identities.unlink(current.database(), current.actor(), account_id)
    return cookies.done(f"{account.label} is unlinked and signed out.", url_for("people.index"))


def _refuse_linked(account_id: str) -> None:
    if identities.is_linked(current.database(), current.settings(), account_id):
        raise Conflict(
            "this person comes in by single sign-on; change their groups at the provider"
        )


def _show(form: Form | None = None, **context: object) -> Answer:
    people = accounts.list_accounts(current.database())
    statuses = accounts.account_statuses(current.database(), current.settings())
    people.sort(key=lambda account: (bool(account.disabled_at), account.label.casefold()))
    return (form or Form({"role": "editor"})).render(
        "accounts/people.html",
        people=people,
        statuses=statuses,
        settings=current.settings(),
        **context,
    )
