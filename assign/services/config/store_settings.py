"""The settings of the store as a whole."""

from assign.services.config import catalog
from assign.services.config.records import StoreName, StoreSettings
from assign.services.config.transaction import Transaction, config_transaction
from assign.services.fields import Flag, Model, Prose
from assign.store.config import records
from assign.store.database import Database


class StoreSettingsChange(Model):
    """A field that is left out keeps its value."""

    name: StoreName | None = None
    require_approval: Flag | None = None
    reason: Prose = ""
    """Why, for the history."""


def get_settings(database: Database) -> StoreSettings:
    with database.read() as connection:
        return catalog.store_settings(connection)


def change_settings(database: Database, actor: str, change: StoreSettingsChange) -> StoreSettings:
    with config_transaction(database, actor, change.reason) as transaction:
        return save_settings(transaction, change)


def save_settings(transaction: Transaction, change: StoreSettingsChange) -> StoreSettings:
    connection = transaction.connection
    before = catalog.store_settings(connection)
    after = before.model_copy(update=change.model_dump(exclude={"reason"}, exclude_none=True))
    if after != before:
        records.put(connection, *catalog.SETTINGS_KEY, transaction.config_version, dict(after))
        transaction.record("changed", "store", transaction.store_id, dict(before), dict(after))
    return after
