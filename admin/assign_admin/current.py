"""What a view knows about the request it is serving."""

from flask import current_app, g, request

from assign.errors import NotFound
from assign.services.accounts import Account
from assign.services.records import Experiment
from assign.services.roles import PERMITTED_ROLES, Permission
from assign.services.worker import Worker
from assign.store.database import Database


def worker() -> Worker:
    found: Worker = current_app.extensions["worker"]
    return found


def database() -> Database:
    return worker().database


def account() -> Account:
    signed_in: Account = g.account
    return signed_in


def actor() -> str:
    return account().actor


def can(permission: str) -> bool:
    """`permission` is a name such as `EDIT`."""
    return account().role in PERMITTED_ROLES[Permission[permission]]


def experiments() -> dict[str, Experiment]:
    """From memory, but never older than this request: the last save may be another worker's."""
    if "experiments" not in g:
        worker().config.refresh()
        g.experiments = worker().config.current.experiments
    loaded: dict[str, Experiment] = g.experiments
    return loaded


def experiment(key: str) -> Experiment:
    if key not in experiments():
        raise NotFound(f"there is no experiment {key!r}")
    return experiments()[key]


def server_url() -> str:
    return request.host_url.rstrip("/")
