"""Signing in and out, one-time links, and one's own password."""

from urllib.parse import parse_qsl

from flask import g, make_response, redirect, request, url_for

from assign.services.access import identities, invitations, sessions
from assign.services.access.roles import Permission
from assign.services.access.sessions import MIN_LENGTH
from assign_admin.forms.form import Form
from assign_admin.web import cookies, current, security
from assign_admin.web.routing import ANYONE, Answer, Pages

page = Pages()


@page("GET POST /sign-in", ANYONE)
def sign_in() -> Answer:
    form, onward = Form(), security.local_url(request.args.get("next", ""))
    if request.method == "POST":
        sessions.require_passwords(current.settings())
        form = Form.submitted()
        with form.checking():
            credentials = sessions.Credentials.model_validate(form.pick("email", "password"))
            security.remember(sessions.sign_in(current.database(), credentials, security.browser()))
            if not form["held"]:
                return redirect(onward, 303)
            held = Form(dict(parse_qsl(form["held"], keep_blank_values=True)))
            return held.render("accounts/resend.html", onward=onward)
    elif g.account:
        return redirect(onward, 303)
    response = make_response(form.render("accounts/sign_in.html", onward=onward))
    if request.method != "POST" and g.has_provider and cookies.read("renew"):
        # Not a redirect: the content security policy stops those that follow a form.
        response.headers["Refresh"] = f"0; url={url_for('single_sign_on.begin', next=onward)}"
    return response


@page("POST /sign-out", Permission.READ)
def sign_out() -> Answer:
    sessions.sign_out(current.database(), g.secret)
    cookies.remove("session")
    cookies.remove("renew")
    return cookies.done("You are signed out.", url_for("sign_in.sign_in"))


@page("GET POST /join", ANYONE)
def join() -> Answer:
    sessions.require_passwords(current.settings())
    # Links that 0.1.0 made have their code in the query.
    code = _pasted_code() or request.args.get("code", "")
    if not code:
        return Form().render("accounts/link.html", is_rescue=False)
    account = invitations.link_account(current.database(), code)
    form = Form({"email": account.email, "name": account.name} if account else {})
    if "password" in request.form:
        form = Form.submitted()
        with form.checking():
            joining = invitations.Joining.model_validate(form.pick("email", "name", "password"))
            security.remember(invitations.join(current.database(), code, joining))
            return cookies.done(f"Welcome, {joining.name}.", url_for("home.index"))
    return form.render("accounts/join.html", account=account, code=code, min_length=MIN_LENGTH)


@page("GET POST /rescue", ANYONE)
def rescue() -> Answer:
    if request.method != "POST":
        return Form().render("accounts/link.html", is_rescue=True)
    security.remember(invitations.use_rescue_link(current.database(), _pasted_code()))
    return redirect(url_for("home.index"), 303)


@page("GET POST /account", Permission.READ)
def account() -> Answer:
    form = Form.submitted()
    is_linked = identities.is_linked(current.database(), current.settings(), current.account().id)
    if request.method == "POST":
        sessions.require_passwords(current.settings())
        with form.checking():
            change = sessions.PasswordChange(**form.pick("current_password", "password"))
            database, browser = current.database(), security.browser()
            security.remember(
                sessions.change_password(database, current.account(), change, browser)
            )
            notice = "Your password is changed, and your other browsers are signed out."
            return cookies.done(notice, url_for("sign_in.account"))
    return form.render("accounts/account.html", is_linked=is_linked, min_length=MIN_LENGTH)


def _pasted_code() -> str:
    """From the code alone, or from the whole link."""
    return request.form.get("code", "").strip().rpartition("code=")[2]
