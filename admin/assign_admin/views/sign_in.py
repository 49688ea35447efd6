"""Signing in and out, one-time links, and one's own password."""

from urllib.parse import parse_qsl

from flask import g, redirect, request, url_for

from assign.services.access import invitations, sessions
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
    return form.render("accounts/sign_in.html", onward=onward)


@page("POST /sign-out", Permission.READ)
def sign_out() -> Answer:
    sessions.sign_out(current.database(), g.secret)
    cookies.remove("session")
    return cookies.done("You are signed out.", url_for("sign_in.sign_in"))


@page("GET POST /join", ANYONE)
def join() -> Answer:
    code = request.args.get("code", "")
    account = invitations.link_account(current.database(), code)
    form = Form({"email": account.email, "name": account.name} if account else {})
    if request.method == "POST":
        form = Form.submitted()
        with form.checking():
            joining = invitations.Joining.model_validate(form.pick("email", "name", "password"))
            security.remember(invitations.join(current.database(), code, joining))
            return cookies.done(f"Welcome, {joining.name}.", url_for("home.index"))
    return form.render("accounts/join.html", account=account, min_length=MIN_LENGTH)


@page("GET POST /account", Permission.READ)
def account() -> Answer:
    form = Form.submitted()
    if request.method == "POST":
        with form.checking():
            change = sessions.PasswordChange(**form.pick("current_password", "password"))
            database, browser = current.database(), security.browser()
            security.remember(
                sessions.change_password(database, current.account(), change, browser)
            )
            notice = "Your password is changed, and your other browsers are signed out."
            return cookies.done(notice, url_for("sign_in.account"))
    return form.render("accounts/account.html", min_length=MIN_LENGTH)
