"""Erasing the data of one user, or of another unit and its users.

The erasure is recorded first, and from that commit nothing more of the user is stored. What is
there already goes in short transactions, so an erasure that is cut short can simply be repeated.
"""

import json
import secrets
import time
from contextlib import suppress
from datetime import UTC, datetime
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import Field

from assign.audit.events.redaction import (
    PSEUDONYM,
    pseudonym,
    pseudonyms,
    qualified,
    redacted,
    unqualified,
)
from assign.engine.units import USER_ID
from assign.errors import Invalid
from assign.server.worker import Worker
from assign.services.config.transaction import config_transaction
from assign.services.data import erased_units
from assign.services.data.erased_config import erase_from_config
from assign.services.data.erased_records import Removed, erase_records
from assign.services.data.erased_samples import erase_events
from assign.services.fields import Model, Prose, Time, Unit, UserId
from assign.services.ingest import spool_files
from assign.store.config import records as config_records
from assign.store.data import erasures, sqlite_files, user_data
from assign.store.database import Database

LISTED = 100
IDS_PER_HASHING = 10_000
SPOOL_WAIT_SECONDS = 3


class NewErasure(Model):
    user_id: UserId
    unit: Unit = USER_ID
    """Such as `account_id`: the id is that unit's, and everyone seen with it is erased too."""
    reason: Prose = ""
    """Such as the request's ticket number. The user's id is blacked out of it."""


class Erasure(Model):
    id: str
    actor: str
    reason: str
    requested_at: Time
    completed_at: Time | None = None
    """Null if it is under way, or was cut short and must be repeated."""


class Erased(Removed, Erasure):
    repeated: bool
    """The id had been erased before, and this is the record of that first time."""
    unit_users: int = 0
    """The users who were erased with a unit. Each has a record of their own."""
    kept_units: list[str] = Field(default_factory=list)
    """Units, such as `account_id`, of which one has this id too and was left as it is."""


class ErasurePlan(NamedTuple):
    subjects: list[tuple[str, str]]
    """Each a unit's name and an id. The one that was asked for is first."""
    kept_units: list[str]

    @property
    def unit_users(self) -> int:
        return sum(unit == USER_ID for unit, _ in self.subjects[1:])


def plan_erasure(worker: Worker, new: NewErasure) -> ErasurePlan:
    """Whom it would erase."""
    id = new.user_id
    if PSEUDONYM.fullmatch(id):
        raise Invalid("is the pseudonym of a user who is already erased", field="user_id")
    worker.exposures.flush()  # Or those still in the spool would go uncounted.
    with worker.database.read() as connection:
        found = erased_units.units_with_id(connection, id)
        if new.unit == USER_ID:
            units = erased_units.implied_units(connection, id, found)
        else:
            erased_units.require_unit(connection, new.unit)
            units = [new.unit]
    users = sorted(user for unit in units for user in found.get(unit, ()))
    subjects = [(new.unit, id), *((unit, id) for unit in units), *((USER_ID, u) for u in users)]
    return ErasurePlan(list(dict.fromkeys(subjects)), sorted(found.keys() - set(units)))


def erase_user(worker: Worker, actor: str, new: NewErasure) -> Erased:
    database, plan = worker.database, plan_erasure(worker, new)
    reason = reduce(redacted, (id for _, id in plan.subjects), new.reason)
    begun = {each: _begin(database, actor, reason, *each) for each in plan.subjects}
    # Users go first: if this is cut short, those who remain can be found through their unit.
    in_order = sorted(begun, key=lambda subject: subject[0] != USER_ID)
    users = {id: begun[unit, id][0]["pseudonym"] for unit, id in in_order if unit == USER_ID}
    parts, sampled = [], erase_events(database, users)
    for unit, id in in_order:
        record, experiments, _ = begun[unit, id]
        parts.append(erase_records(database, unit, id, record, experiments, sampled))
    _empty_spool(worker, [id for _, id in begun])
    if database.is_sqlite:
        sqlite_files.compact(database)
    record, _, is_repeated = begun[new.unit, new.user_id]
    with database.write() as connection:
        for each, _, _ in begun.values():
            erasures.complete(connection, each["pseudonym"], datetime.now(UTC))
        record = erasures.get(connection, record["pseudonym"]) or record
    del record["pseudonym"]
    return Erased(
        **record,
        **dict(reduce(_together, parts)),
        repeated=is_repeated,
        unit_users=plan.unit_users,
        kept_units=plan.kept_units,
    )


def _begin(
    database: Database, actor: str, reason: str, unit: str, id: str
) -> tuple[dict[str, Any], list[str], bool]:
    """Records it. Gives the record, the experiments that named the id, and if it is a repeat."""
    with config_transaction(database, actor, reason, needs_no_approval=True) as transaction:
        name = pseudonym(transaction.store_id, qualified(unit, id))
        first = erasures.get(transaction.connection, name)
        record = first or {
            "pseudonym": name,
            "id": secrets.token_hex(6),
            "actor": actor,
            "reason": transaction.reason,
            "requested_at": transaction.time,
        }
        if not first:
            erasures.add(transaction.connection, **record)
        experiments = erase_from_config(transaction, id, name, unit)
        transaction.record(
            "repeated" if first else "requested", "erasure", record["id"], None, None
        )
    return record, experiments, bool(first)


def _together(first: Removed, second: Removed) -> Removed:
    names = first.draw_names | second.draw_names
    return Removed(
        exposures=first.exposures + second.exposures,
        sampled_events=first.sampled_events + second.sampled_events,
        metric_events=first.metric_events + second.metric_events,
        refused_events=first.refused_events + second.refused_events,
        draws=list(names),
        draw_names=names,
        experiments=sorted({*first.experiments, *second.experiments}),
    )


def repeat_erasures(
    database: Database, actor: str, reason: str, records: list[dict[str, Any]]
) -> int:
    """Does, in a restored SQLite store, those that it lacks or has not completed. Gives how many.

    A record has only the pseudonym, so the id is found by hashing every id in the store.
    """
    with database.read() as connection:
        known = {each["pseudonym"]: each["completed_at"] for each in erasures.every(connection)}
        due = {each["pseudonym"]: each for each in records if not known.get(each["pseudonym"])}
        if not due:
            return 0
        store_id = config_records.state(connection).store_id
        user_ids: dict[str, str] = {}
        candidates = user_data.possible_ids(connection)
        while some := set(islice(candidates, IDS_PER_HASHING)):
            user_ids |= {name: id for name, id in pseudonyms(store_id, some).items() if name in due}
    for name, record in due.items():
        unit, user_id = unqualified(user_ids.get(name, ""))
        with config_transaction(database, actor, reason, needs_no_approval=True) as transaction:
            if name not in known:
                erasures.add(transaction.connection, **record)
            if user_id:
                erase_from_config(transaction, user_id, name, unit)
            transaction.record("repeated", "erasure", record["id"], None, None)
        if user_id:
            sampled = erase_events(database, {user_id: name} if unit == USER_ID else {})
            erase_records(database, unit, user_id, record, [], sampled)
        with database.write() as connection:
            user_data.remove_fingerprint(connection, name)
            erasures.complete(connection, name, datetime.now(UTC))
    sqlite_files.compact(database)
    return len(due)


def list_erasures(database: Database) -> list[Erasure]:
    """The latest, after any that are incomplete. The history has them all."""
    with database.read() as connection:
        return [Erasure(**row) for row in erasures.latest(connection, LISTED)]


def _empty_spool(worker: Worker, ids: list[str]) -> None:
    """Draining drops the user's lines, and a file goes once its writer has begun another."""
    worker.exposures.finish_file()
    worker.exposures.flush()
    deadline = time.monotonic() + SPOOL_WAIT_SECONDS
    paths = [path for path in worker.exposures.files() if any(_holds(path, id) for id in ids)]
    while any(map(Path.exists, paths)) and time.monotonic() < deadline:
        time.sleep(0.05)


def _holds(path: Path, user_id: str) -> bool:
    with suppress(FileNotFoundError), path.open("rb") as file:
        wanted = json.dumps(user_id).encode()
        return any(wanted in lines for lines in spool_files.whole_lines(file, 0))
    return False
