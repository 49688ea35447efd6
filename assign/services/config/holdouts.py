"""Holdouts, which keep a share of users out of every attached experiment."""

from assign.services.config import catalog
from assign.services.config.attachments import attached, shared_unit
from assign.services.config.records import Experiment, Holdout
from assign.services.config.transaction import Transaction, config_transaction, new_salt
from assign.services.fields import Count, Key, Model, Percent, Prose, Unit
from assign.store.database import Connection, Database


class NewHoldout(Model):
    key: Key
    traffic: Percent
    """The percentage of users to keep out."""
    unit: Unit | None = None
    """The unit that its experiments must have. If null, they need only agree on one."""
    description: Prose = ""
    reason: Prose = ""


class HoldoutChange(Model):
    """A field that is left out keeps its value."""

    revision: Count
    traffic: Percent | None = None
    description: Prose | None = None
    reason: Prose = ""


class HoldoutUse(Holdout):
    experiments: list[str]


def get_holdout(database: Database, key: str) -> HoldoutUse:
    with database.read() as connection:
        return _with_use(connection, catalog.get(connection, Holdout, key))


def list_holdouts(database: Database) -> list[HoldoutUse]:
    with database.read() as connection:
        return [_with_use(connection, holdout) for holdout in catalog.every(connection, Holdout)]


def create_holdout(database: Database, actor: str, new: NewHoldout) -> HoldoutUse:
    with config_transaction(database, actor, new.reason) as transaction:
        settings = new.model_dump(exclude={"reason"})
        holdout = Holdout(**settings, salt=new_salt(), **transaction.stamps())
        return _with_use(transaction.connection, transaction.add(holdout))


def change_holdout(database: Database, actor: str, key: str, change: HoldoutChange) -> HoldoutUse:
    with config_transaction(database, actor, change.reason) as transaction:
        before = transaction.at_revision(Holdout, key, change.revision)
        update = change.model_dump(include={"traffic", "description"}, exclude_none=True)
        after = replace_holdout(transaction, before, before.model_copy(update=update))
        return _with_use(transaction.connection, after)


def replace_holdout(transaction: Transaction, before: Holdout, after: Holdout) -> Holdout:
    """Its experiments change with it, so their histories show why users entered or left."""
    connection = transaction.connection
    after = transaction.replace(before, after)
    if after.traffic == before.traffic:
        return after
    for member in catalog.all_stored(connection, Experiment, holdout=after.key):
        experiment = catalog.required(member)  # Left out, it would keep the old size for good.
        transaction.replace(experiment, attached(connection, experiment))
    return after


def _with_use(connection: Connection, holdout: Holdout) -> HoldoutUse:
    members = catalog.all_stored(connection, Experiment, holdout=holdout.key)
    fields = dict(holdout) | {"unit": shared_unit(holdout, members)}
    return HoldoutUse(**fields, experiments=[experiment.key for experiment in members])
