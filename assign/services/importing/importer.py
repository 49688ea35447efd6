"""Saves what can be imported, in one change of config, and says what became of every flag."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from assign.errors import AssignError
from assign.services.config import catalog, revisions
from assign.services.config.records import Experiment
from assign.services.config.transaction import Transaction, config_transaction
from assign.services.importing.translation import Candidate, Translation
from assign.store.database import Database


@dataclass(frozen=True)
class Outcome:
    key: str
    result: Literal["imported", "unchanged", "skipped", "refused"]
    detail: str
    notes: tuple[str, ...] = ()


def import_experiments(
    database: Database,
    actor: str,
    candidates: list[Candidate],
    *,
    reason: str = "",
    dry_run: bool = False,
) -> list[Outcome]:
    """An experiment that exists is never changed."""
    translated = [(key, _translated(key, translate)) for key, translate in candidates]
    with config_transaction(database, actor, reason, dry_run=dry_run) as transaction:
        return [
            each if isinstance(each, Outcome) else _saved(transaction, key, each)
            for key, each in translated
        ]


def _translated(key: str, translate: Callable[[], Translation | None]) -> Translation | Outcome:
    try:
        return translate() or Outcome(key, "skipped", "it has no variations or variants")
    except AssignError as error:
        return Outcome(key, "refused", str(error))


def _saved(transaction: Transaction, key: str, translation: Translation) -> Outcome:
    if existing := catalog.find(transaction.connection, Experiment, key):
        origin = existing.phases[0].origin
        if origin and origin.digest == translation.origin.digest:
            return Outcome(key, "unchanged", "it was imported before")
        clash = "it has changed since it was imported" if origin else "this key is taken"
        return Outcome(key, "refused", f"{clash}, and an import never overwrites an experiment")
    experiment = revisions.first_imported(
        translation.settings, translation.origin, transaction.time
    )
    transaction.add(experiment, "imported")
    groups = ", ".join(
        f"{group} {100 * s:.4g}%" for group, s in experiment.phases[0].shares.items()
    )
    detail = f"{experiment.status} at {experiment.traffic:g}% of traffic; groups {groups}"
    return Outcome(key, "imported", detail, tuple(translation.notes))
