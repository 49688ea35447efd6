"""All config as one JSON file, salts included, so that another store assigns alike."""

import operator
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from typing import Literal, NamedTuple

from pydantic import Field

from assign.errors import AssignError, Conflict, Invalid
from assign.services.config import catalog, metrics, revisions
from assign.services.config.attachments import attached, member_units, reattached
from assign.services.config.edits import Edit
from assign.services.config.holdouts import replace_holdout
from assign.services.config.records import (
    Experiment,
    Holdout,
    Layer,
    Metric,
    Record,
)
from assign.services.config.transaction import Transaction, config_transaction, new_salt
from assign.services.config.transfer.experiment_entries import Entry, planned_experiment
from assign.services.fields import Model, refuse_repeats, validate
from assign.store.database import Database

_KINDS: dict[str, type[Record]] = {
    "layers": Layer,
    "holdouts": Holdout,
    "metrics": Metric,
    "experiments": Experiment,
}


class ConfigFile(Model):
    """An entry is a whole record as exported, or only its key and settings.

    With `"only": "create"` it leaves a record that exists alone. With `"only": "change"` it is
    refused unless the record exists.
    """

    format: Literal[1]
    layers: list[Entry] = Field(default_factory=list)
    holdouts: list[Entry] = Field(default_factory=list)
    # Left out when empty, so that a release without metrics can apply the file.
    metrics: list[Entry] = Field(default_factory=list, exclude_if=operator.not_)
    experiments: list[Entry] = Field(default_factory=list)


class Applied(NamedTuple):
    edits: list[Edit]
    needs_approval: bool
    basis: str
    """A digest of the revisions that the edits start from."""


def export_config(database: Database) -> ConfigFile:
    with database.read() as connection:
        sections = {
            section: [_entry(found) for found in catalog.all_stored(connection, kind)]
            for section, kind in _KINDS.items()
        }
    return ConfigFile(format=1, **sections)


def _entry(found: Record | catalog.Unreadable) -> Entry:
    return found.document if isinstance(found, catalog.Unreadable) else found.document()


def unreadable_entries(file: ConfigFile) -> list[catalog.Unreadable]:
    """Of a whole export."""
    parsed = (
        catalog.parse(kind, str(entry.get("key")), entry)
        for section, kind in _KINDS.items()
        for entry in getattr(file, section)
    )
    return [each for each in parsed if isinstance(each, catalog.Unreadable)]


def without_status(file: ConfigFile) -> ConfigFile:
    """So that applying it starts and stops nothing."""
    life = ("status", "winner", "winner_for", "conclusion")
    entries = [{k: v for k, v in entry.items() if k not in life} for entry in file.experiments]
    return file.model_copy(update={"experiments": entries})


def apply_config(
    database: Database,
    actor: str,
    file: ConfigFile,
    *,
    reason: str = "",
    confirm_moves: bool = False,
    dry_run: bool = False,
    basis: str | None = None,
) -> Applied:
    """All or nothing. What the file does not name is left alone.

    With a dry run's `basis`, it makes the edits that that run showed, or none.
    """
    for section in _KINDS:
        keys = (str(entry["key"]) for entry in getattr(file, section) if "key" in entry)
        refuse_repeats(keys, section + "[{}].key")
    with config_transaction(database, actor, reason, dry_run=dry_run) as transaction:
        layers, holdouts, metric_entries, experiments = (
            _due(transaction, section, getattr(file, section)) for section in _KINDS
        )
        for index, entry in enumerate(layers):
            with _within(f"layers[{index}]"):
                _apply_salted(transaction, Layer, entry)
        for index, entry in enumerate(holdouts):
            with _within(f"holdouts[{index}]"):
                _apply_salted(transaction, Holdout, entry)
        _apply_metrics(transaction, metric_entries)
        _apply_experiments(transaction, experiments, confirm_moves)
        refuse_shared_salts(transaction)
        edits = list(transaction.edits.values())
        starts = [(edit.subject, edit.before and edit.before.revision) for edit in edits]
        applied = Applied(
            edits, transaction.needs_approval, sha256(repr(starts).encode()).hexdigest()
        )
        if basis not in (None, applied.basis):
            raise Conflict("the store has changed since the preview", code="stale_preview")
        return applied


def _due(transaction: Transaction, section: str, entries: list[Entry]) -> list[Entry]:
    """Without their `only`. An entry that is to change nothing keeps its key alone."""
    due = []
    for index, entry in enumerate(entries):
        kind, key, only = _KINDS[section], str(entry.get("key", "")), entry.get("only")
        exists = only and catalog.stored(transaction.connection, kind, key)
        if only not in (None, "create", "change"):
            raise Invalid("must be create or change", field=f"{section}[{index}].only")
        if only == "change" and not exists:
            raise Conflict(
                f"this store has no {kind.kind} {key!r}, and the file may only change one; if it "
                "came from another system, import it here first",
                field=f"{section}[{index}].only",
            )
        settings = {name: value for name, value in entry.items() if name != "only"}
        due.append({"key": key} if only == "create" and exists else settings)
    return due


def _apply_salted(transaction: Transaction, kind: type[Layer | Holdout], entry: Entry) -> None:
    current = catalog.find(transaction.connection, kind, str(entry.get("key", "")))
    if current is None:
        transaction.add(validate(kind, transaction.stamps() | {"salt": new_salt()} | entry))
        return
    stored = current.document()
    wanted = validate(kind, stored | entry | {name: stored[name] for name in transaction.stamps()})
    used = set(member_units(transaction.connection, current).values())
    if wanted.unit not in (None, current.unit) and (others := used - {wanted.unit}):
        message = f"its experiments have the unit {min(others)}"
        raise Conflict(message, field="unit", code="unit_differs")
    if isinstance(current, Holdout) and isinstance(wanted, Holdout):
        replace_holdout(transaction, current, wanted)
    else:
        transaction.replace(current, wanted)


def _apply_metrics(transaction: Transaction, entries: list[Entry]) -> None:
    saved = []
    for index, entry in enumerate(entries):
        with _within(f"metrics[{index}]"):
            current = catalog.find(transaction.connection, Metric, str(entry.get("key", "")))
            if current is None:
                saved.append(transaction.add(metrics.checked(transaction.stamps() | entry)))
                continue
            stored = current.document()
            wanted = stored | entry | {name: stored[name] for name in transaction.stamps()}
            saved.append(transaction.replace(current, metrics.checked(wanted)))
    for index, metric in enumerate(saved):  # Last, so that a ratio may come before its parts.
        with _within(f"metrics[{index}]"):
            metrics.check_ratios(transaction.connection, metric)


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


def refuse_shared_salts(transaction: Transaction) -> None:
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
