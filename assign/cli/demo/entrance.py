"""Signing in to the demo with one click. `assign serve` has no such page.

Each account's password is random, and the link carries it, so the usual checks and limits apply.
"""

import secrets

from flask import Flask, request

from assign.cli.demo.experiments import ACTOR
from assign.server.app import create_app
from assign.server.gateway import Gateway
from assign.server.worker import Worker
from assign.services.access import invitations, sessions
from assign.services.access.accounts import StaffRole
from assign.services.fields import validate
from assign.store.database import Database
from assign_admin.app import PREFIX
from assign_admin.web import cookies, security
from assign_admin.web.routing import Answer


def add_account(database: Database, role: StaffRole) -> str:
    """The path that signs in to it."""
    email, password = _email(role), secrets.token_hex(16)
    link = invitations.invite(database, ACTOR, invitations.Invitation(email=email, role=role))
    joining = invitations.Joining(email=email, name="Generated demo", password=password)
    invitations.join(database, link.code, joining)
    return f"/demo/{role}?code={password}"


def create_demo_app() -> Gateway:
    return create_app(_mount)


def _mount(app: Flask, worker: Worker) -> None:
    app.extensions["worker"] = worker  # The admin's cookies are named after its store.
    app.after_request(cookies.send_pending)

    @app.get("/demo/<role>")
    def enter(role: str) -> Answer:
        given = {"email": _email(role), "password": request.args.get("code", "")}
        credentials = validate(sessions.Credentials, given)
        security.remember(sessions.sign_in(worker.database, credentials, security.browser()))
        return cookies.done("Everything in this demo is generated.", f"{PREFIX}/")


def _email(role: str) -> str:
    return f"{role}@demo.example"
