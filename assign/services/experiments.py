"""Creating, changing and restarting experiments."""

from assign.services import catalog, revisions
from assign.services.attachments import attached
from assign.services.experiment_settings import ExperimentChange, NewExperiment, Restart
from assign.services.records import Experiment
from assign.services.transaction import config_transaction
from assign.store.database import Database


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
        after = revisions.revised(before, change.given(), transaction.time)
        revisions.require_confirmation(before, after, change.confirm_moves)
        return transaction.replace(before, attached(transaction.connection, after))


def restart_experiment(database: Database, actor: str, key: str, restart: Restart) -> Experiment:
    with config_transaction(database, actor, restart.reason) as transaction:
        before = transaction.at_revision(Experiment, key, restart.revision)
        after = revisions.restarted(before, transaction.time)
        return transaction.replace(before, after, "restarted")
