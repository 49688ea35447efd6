"""Creating, changing and restarting experiments."""

from datetime import datetime

from assign.errors import Invalid
from assign.services.config import catalog, revisions
from assign.services.config.attachments import attached, reattached
from assign.services.config.records import Experiment
from assign.services.config.settings.experiment_settings import (
    ExperimentChange,
    NewExperiment,
    Restart,
    SettingsChange,
)
from assign.services.config.transaction import config_transaction
from assign.store.database import Connection, Database


def get_experiment(database: Database, key: str) -> Experiment:
    with database.read() as connection:
        return catalog.get(connection, Experiment, key)


def list_experiments(database: Database) -> list[Experiment]:
    with database.read() as connection:
        return catalog.every(connection, Experiment)


def create_experiment(database: Database, actor: str, settings: NewExperiment) -> Experiment:
    with config_transaction(database, actor, settings.reason) as transaction:
        experiment = revisions.first_revision(settings, transaction.time)
        return transaction.add(attached(transaction.connection, experiment))


def change_experiment(
    database: Database, actor: str, key: str, change: ExperimentChange
) -> Experiment:
    with config_transaction(database, actor, change.reason) as transaction:
        before = transaction.at_revision(Experiment, key, change.revision)
        after = changed(transaction.connection, before, change, transaction.time)
        revisions.require_confirmation(before, after, change.confirm_moves)
        return transaction.replace(before, after)


def changed(
    connection: Connection, before: Experiment, change: SettingsChange, now: datetime
) -> Experiment:
    """The record that a change leads to. A preview shows the very one that saving stores."""
    after = revisions.revised(before, change.given(), now)
    if change.resume_ramp:
        after = revisions.ramp_resumed(after, now)
    if change.free_layer and after.status not in ("stopped", "archived"):
        raise Invalid("can be set only on a stopped experiment", field="free_layer")
    if change.free_layer and after.layer_share:
        freed = after.layer_share.model_copy(update={"ranges": []})
        after = after.model_copy(update={"layer_share": freed})
    return reattached(connection, before, after, now)


def restart_experiment(database: Database, actor: str, key: str, restart: Restart) -> Experiment:
    with config_transaction(database, actor, restart.reason) as transaction:
        before = transaction.at_revision(Experiment, key, restart.revision)
        after = revisions.restarted(before, transaction.time)
        return transaction.replace(before, after, "restarted")
