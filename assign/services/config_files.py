"""All config as one JSON file, salts included, so that another store assigns alike."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

from pydantic import Field

from assign.errors import AssignError, Conflict
from assign.services import catalog, revisions
from assign.services.attachments import attached, reattached
from assign.services.config_entries import Entry, planned_experiment
from assign.services.fields import Model, refuse_repeats, validate
from assign.services.holdouts import replace_holdout
from assign.services.records import Experiment, Holdout, Layer, Record
from assign.services.transaction import Transaction, config_transaction, new_salt
from assign.store.database import Database

_KINDS: dict[str, type[Record]] = {"layers": Layer, "holdouts": Holdout, "experiments": Experiment}


class ConfigFile(Model):
    """An entry is a whole record as exported, or only its key and settings."""

    format: Literal[1]
    layers: list[Entry] = Field(default_factory=list)
    holdouts: list[Entry] = Field(default_factory=list)
    experiments: list[Entry] = Field(default_factory=list)


def export_config(database: Database) -> ConfigFile:
    with database.read() as connection:
        sections = {
            section: [_entry(found) for found in catalog.all_stored(connection, kind)]
            for section, kind in _KINDS.items()
        }
    return ConfigFile(format=1, **sections)


def _entry(found: Record | catalog.Unreadable) -> Entry:
    return found.document if isinstance(found, catalog.Unreadable) else found.document()


def apply_config(
    database: Database,
    actor: str,
    file: ConfigFile,
    *,
    reason: str = "",
    confirm_moves: bool = False,
    dry_run: bool = False,
) -> list[dict[str, Any]]:
    """All or nothing. What the file does not name is left alone. Returns the changes."""
    for section in _KINDS:
        keys = (str(entry["key"]) for entry in getattr(file, section) if "key" in entry)
        refuse_repeats(keys, section + "[{}].key")
    with config_transaction(database, actor, reason, dry_run=dry_run) as transaction:
        for index, entry in enumerate(file.layers):
            with _within(f"layers[{index}]"):
                _apply_salted(transaction, Layer, entry)
        for index, entry in enumerate(file.holdouts):
            with _within(f"holdouts[{index}]"):
                _apply_salted(transaction, Holdout, entry)
        _apply_experiments(transaction, file.experiments, confirm_moves)
        _refuse_shared_salts(transaction)
        return transaction.changes


def _apply_salted(transaction: Transaction, kind: type[Layer | Holdout], entry: Entry) -> None:
    current = catalog.find(transaction.connection, kind, str(entry.get("key", "")))
    if current is None:
        transaction.add(validate(kind, transaction.stamps() | {"salt": new_salt()} | entry))
        return
    stored = current.document()
    wanted = validate(kind, stored | entry | {name: stored[name] for name in transaction.stamps()})
    if isinstance(current, Holdout) and isinstance(wanted, Holdout):
        replace_holdout(transaction, current, wanted)
    else:
        transaction.replace(current, wanted)


def _apply_experiments(transaction: Transaction, entries: list[Entry], confirmed: bool) -> None:
    # All are planned first, so a layer's buckets can change hands in any order of entries.
    connection = transaction.connection
    currents, planned = [], {}
    for index, entry in enumerate(entries):
        with _within(f"experiments[{index}]"):
            current = catalog.find(connection, Experiment, str(entry.get("key", "")))
            experiment = planned_experiment(entry, current, transaction.time, confirmed)
            currents.append(current)
            planned[experiment.key] = experiment
    for index, (key, current) in enumerate(zip(planned, currents, strict=True)):
        with _within(f"experiments[{index}]"):
            if current:
                now = transaction.time
                planned[key] = reattached(connection, current, planned[key], now, planned)
                revisions.require_confirmation(current, planned[key], confirmed)
                transaction.replace(current, planned[key])
            else:
                planned[key] = attached(connection, planned[key], planned)
                transaction.add(planned[key])


def _refuse_shared_salts(transaction: Transaction) -> None:
    """A copied entry would put the same users together in two experiments."""
    owners: dict[str, Record] = {}
    for kind in _KINDS.values():
        for record in catalog.every(transaction.connection, kind):
            for salt in record.salts():
                if (owner := owners.setdefault(salt, record)) is not record:
                    raise Conflict(
                        f"{owner.kind} {owner.key!r} and {record.kind} {record.key!r} would share "
                        "a salt; take `phases` or `salt` out of the copy, and it gets its own",
                        code="shared_salt",
                    )


@contextmanager
def _within(path: str) -> Iterator[None]:
    try:
        yield
    except AssignError as error:
        error.field = f"{path}.{error.field}" if error.field else path
        raise
