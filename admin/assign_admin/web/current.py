"""What a view knows about the request it is serving."""

from collections import defaultdict

from flask import current_app, g, request

from assign.errors import NotFound
from assign.server.worker import Worker
from assign.services.access.accounts import Account
from assign.services.access.roles import PERMITTED_ROLES, Permission
from assign.services.config import catalog
from assign.services.config.catalog import RecordT
from assign.services.config.records import Experiment
from assign.services.config.snapshots import LoadedConfig
from assign.settings import Settings
from assign.store.database import Database


def worker() -> Worker:
    found: Worker = current_app.extensions["worker"]
    return found


def database() -> Database:
    return worker().database


def settings() -> Settings:
    return worker().settings


def account() -> Account:
    signed_in: Account = g.account
    return signed_in


def actor() -> str:
    return account().actor


def can(permission: str) -> bool:
    """`permission` is a name such as `EDIT`."""
    return account().role in PERMITTED_ROLES[Permission[permission]]


def config() -> LoadedConfig:
    """From memory, but never older than this request: the last save may be another worker's."""
    if "config" not in g:
        worker().config.refresh()
        g.config = worker().config.current
    loaded: LoadedConfig = g.config
    return loaded


def experiments() -> dict[str, Experiment]:
    return config().experiments


def unreadable(kind: type[RecordT]) -> list[catalog.Unreadable]:
    if kind is Experiment:
        return list(config().unreadable.values())
    return catalog.list_unreadable(database(), kind)


def unreadable_members(kind: type[RecordT], key: str) -> list[catalog.Unreadable]:
    return [each for each in unreadable(Experiment) if each.document.get(kind.kind) == key]


def experiment(key: str) -> Experiment:
    if key in config().unreadable:
        raise config().unreadable[key].refusal()
    if key not in experiments():
        raise NotFound(f"there is no experiment {key!r}")
    return experiments()[key]


def records(kind: type[RecordT]) -> list[RecordT]:
    """The layers or the holdouts, by key."""
    with database().read() as connection:
        return catalog.every(connection, kind)


def record(kind: type[RecordT], key: str) -> RecordT:
    with database().read() as connection:
        return catalog.get(connection, kind, key)


def members(kind: type[RecordT]) -> defaultdict[str, list[Experiment]]:
    """The experiments of each layer, or of each holdout."""
    found = defaultdict(list)
    for member in experiments().values():
        if key := getattr(member, kind.kind):
            found[key].append(member)
    return found


def server_url() -> str:
    return request.host_url.rstrip("/")
