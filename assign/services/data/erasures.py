"""Erasing the data of one user, or of another unit and its users.

The erasure is recorded first, and from that commit nothing more of the user is stored. What is
there already goes in short transactions, so an erasure that is cut short can simply be repeated.
"""

import json
import secrets
import time
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial, reduce
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import structlog
from pydantic import Field, computed_field

from assign.audit.events.redaction import (
    PROSE_FIELDS,
    PSEUDONYM,
    pseudonym,
    pseudonyms,
    qualified,
    redacted,
    renamed,
    unqualified,
)
from assign.engine.units import USER_ID
from assign.errors import Invalid
from assign.server.worker import Worker
from assign.services.config import catalog
from assign.services.config.records import Experiment, Holdout, Layer, Metric, Record
from assign.services.config.transaction import Transaction, config_transaction
from assign.services.data import erased_units
from assign.services.data.erased_config import without_id
from assign.services.data.erased_samples import erase_events, erase_from_draw, may_be_in_draw
from assign.services.fields import Model, Prose, Time, Unit, UserId
from assign.services.ingest import spool_files
from assign.store import receipts
from assign.store.config import history, proposals
from assign.store.config import records as config_records
from assign.store.config.records import Document
from assign.store.data import erasures, sqlite_files, user_data
from assign.store.database import Connection, Database
from assign.store.ingest import writer_lock
from assign.store.results import kept_events
from assign.store.samples import draws

LISTED = 100
IDS_PER_HASHING = 10_000
SPOOL_WAIT_SECONDS = 3

log = structlog.get_logger()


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


class Removed(Model):
    exposures: int
    """With those of which retention had left only a hash."""
    sampled_events: int
    """Each counts once, however many samples and draws had it. Held ones count too."""
    metric_events: int
    """Those that were kept for metrics. They may be among the sampled ones too."""
    refused_events: int
    draws: list[str]
    """Their manifests and checksums have changed."""
    draw_names: dict[str, str]
    """By id."""
    experiments: list[str]
    """Those whose overrides, targeting, name or hypothesis named the user, now or in the past."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def found(self) -> bool:
        """False if the id matched nothing. Nothing is stored for it from now on, even so."""
        return any(getattr(self, field) for field in Removed.model_fields)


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
        parts.append(_erase_records(database, unit, id, record, experiments, sampled))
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
        experiments = _erase_from_config(transaction, id, name, unit)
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
                _erase_from_config(transaction, user_id, name, unit)
            transaction.record("repeated", "erasure", record["id"], None, None)
        if user_id:
            sampled = erase_events(database, {user_id: name} if unit == USER_ID else {})
            _erase_records(database, unit, user_id, record, [], sampled)
        with database.write() as connection:
            user_data.remove_fingerprint(connection, name)
            erasures.complete(connection, name, datetime.now(UTC))
    sqlite_files.compact(database)
    return len(due)


def list_erasures(database: Database) -> list[Erasure]:
    """The latest, after any that are incomplete. The history has them all."""
    with database.read() as connection:
        return [Erasure(**row) for row in erasures.latest(connection, LISTED)]


def _erase_from_config(transaction: Transaction, user_id: str, name: str, unit: str) -> list[str]:
    connection, spelling = transaction.connection, json.dumps(user_id)[1:-1]
    for key in sorted(set(history.mentioning(connection, Experiment.kind, spelling).values())):
        stored = config_records.get(connection, Experiment.kind, key)
        if stored and _without(stored, user_id, name, unit) != stored:
            current = catalog.get(connection, Experiment, key)
            cleared = without_id(current, user_id, transaction.store_id, transaction.time, unit)
            prose = _redacted_prose(cleared.document(), user_id)
            transaction.replace(current, cleared.model_copy(update=prose))
    for kind in (Layer, Holdout, Metric):
        _erase_from_shared(transaction, kind, user_id, name, unit)
    keys, about_user = _erase_from_proposals(transaction, user_id, name, unit), []
    for id, key in history.mentioning(connection, Experiment.kind, spelling).items():
        documents = history.documents(connection, id)
        before, after = (each and _without(each, user_id, name, unit) for each in documents)
        if [before, after] != documents:
            history.rewrite(connection, id, before, after)
            keys.add(key)
            if _mentions(before, name) != _mentions(after, name):
                about_user.append(id)
    user_data.redact_reasons(connection, user_id, about_user)
    return sorted(keys)


def _erase_from_shared(
    transaction: Transaction, kind: type[Record], user_id: str, name: str, unit: str
) -> None:
    connection = transaction.connection
    cleared = partial(_shared_without, user_id=user_id, name=name, unit=unit)
    for record in catalog.every(connection, kind):
        transaction.replace(record, kind.model_validate(cleared(record.document())))
    for id in history.mentioning(connection, kind.kind, json.dumps(user_id)[1:-1]):
        sides = history.documents(connection, id)
        history.rewrite(connection, id, *(side and cleared(side) for side in sides))


def _erase_from_proposals(transaction: Transaction, user_id: str, name: str, unit: str) -> set[str]:
    """Gives the experiments concerned. What is left is not what was proposed, so it is stale."""

    def cleared(edit: Document) -> Document:
        clear = _without if edit["kind"] == Experiment.kind else _shared_without
        sides = (side for side in ("before", "after") if edit[side])
        return edit | {side: clear(edit[side], user_id, name, unit) for side in sides}

    connection, keys = transaction.connection, set()
    for row in proposals.mentioning(connection, json.dumps(user_id)[1:-1]):
        edits = list(map(cleared, row["edits"]))
        if changed := [edit for edit in edits if edit not in row["edits"]]:
            prose = {field: redacted(row[field], user_id) for field in ("reason", "note")}
            proposals.rewrite(connection, row["id"], edits=edits, **prose)
            note = "it named a user who was erased"
            proposals.close(connection, row["id"], "stale", transaction.time, None, note)
            keys |= {edit["key"] for edit in changed if edit["kind"] == Experiment.kind}
    return keys


def _shared_without(document: Document, user_id: str, name: str, unit: str) -> Document:
    """A layer, a holdout or a metric."""
    if filters := document.get("filters"):  # A metric's may list ids, as targeting does.
        listing = _without({"overrides": [], "targeting": filters}, user_id, name, unit)
        document = document | {"filters": listing.get("targeting", listing)}
    return document | _redacted_prose(document, user_id)


def _without(experiment: Document, user_id: str, name: str, unit: str) -> Document:
    try:
        return renamed(experiment, user_id, name, unit) | _redacted_prose(experiment, user_id)
    except (LookupError, TypeError, AttributeError):  # It is damaged, so it is taken as text.
        text = experiment.get("damaged_json") or json.dumps(experiment)
        cleared = redacted(text, json.dumps(user_id)[1:-1])
        return experiment if cleared == text else {"damaged_json": cleared}


def _redacted_prose(record: Document, user_id: str) -> dict[str, str]:
    return {
        f: redacted(record[f], user_id, is_related=False) for f in PROSE_FIELDS if record.get(f)
    }


def _mentions(document: Document | None, name: str) -> list[object]:
    """The overrides and conditions that name the user."""
    lists = (document.get(field) or [] for field in ("overrides", "targeting") if document)
    return [item for items in lists for item in items if name in json.dumps(item)]


def _erase_records(
    database: Database,
    unit: str,
    user_id: str,
    erasure: dict[str, Any],
    experiments: list[str],
    sampled: dict[str, set[str]],
) -> Removed:
    """`sampled` is what `erase_events` gave."""
    if unit != USER_ID:
        return _erase_unit_records(database, unit, user_id, erasure["pseudonym"], experiments)
    with database.write(removes=True) as connection:
        writer_lock.take(connection)
        own = erased_units.names_counting(connection, USER_ID, user_id)
        exposures = user_data.remove_exposures(connection, user_id, own)
        exposures += user_data.remove_fingerprint(connection, erasure["pseudonym"])
        for_metrics = kept_events.remove_user(connection, user_id)
    with database.write() as connection:
        refused = user_data.blank_refusals(connection, user_id, erasure["pseudonym"])
    drawn, changed_draws = _erase_from_draws(database, user_id, erasure["id"])
    with database.write() as connection:
        receipts.remove_answers(connection)  # They are encrypted, and may list overrides.
        user_data.redact_other_prose(connection, user_id)
        names = {draw["id"]: _draw_name(connection, draw) for draw in changed_draws}
    return Removed(
        exposures=exposures,
        sampled_events=len(sampled[user_id] | drawn),
        metric_events=for_metrics,
        refused_events=refused,
        draws=list(names),
        draw_names=names,
        experiments=experiments,
    )


def _erase_unit_records(
    database: Database, unit: str, id: str, name: str, experiments: list[str]
) -> Removed:
    changed_draws = erased_units.erase_from_manifests(database, unit, id)
    with database.write(removes=True) as connection:
        exposures = erased_units.remove_unit(connection, unit, id)
        exposures += user_data.remove_fingerprint(connection, name)
        receipts.remove_answers(connection)
        user_data.redact_other_prose(connection, id)
        names = {draw["id"]: _draw_name(connection, draw) for draw in changed_draws}
    return Removed(
        exposures=exposures,
        sampled_events=0,
        metric_events=0,
        refused_events=0,
        draws=list(names),
        draw_names=names,
        experiments=experiments,
    )


def _erase_from_draws(
    database: Database, user_id: str, erasure_id: str
) -> tuple[set[str], list[dict[str, Any]]]:
    """Gives the events' ids, and the summaries of the draws that changed."""
    with database.read() as connection:
        summaries = draws.summaries(connection, None)
    erased: set[str] = set()
    changed = []
    for summary in summaries:
        draw_id = summary["id"]
        with database.read() as connection:
            if not may_be_in_draw(connection, draw_id, user_id):
                continue
        with database.write() as connection:
            erased.update(user_data.drawn_event_ids(connection, draw_id, user_id))
            manifest = erase_from_draw(connection, draw_id, user_id)
        if manifest:
            changed.append(summary)
            log.info("draw_resealed", draw=draw_id, erasure=erasure_id, checksum=manifest.checksum)
    return erased, changed


def _draw_name(connection: Connection, summary: dict[str, Any]) -> str:
    title = user_data.draw_title(connection, summary["id"]) or f"The {summary['sampler']} draw"
    return f"{title} ({summary['experiment']}, frozen {summary['frozen_at']:%Y-%m-%d %H:%M} UTC)"


def _empty_spool(worker: Worker, ids: list[str]) -> None:
    """Draining drops the user's lines, and a file goes once its writer has begun another."""
    deadline = time.monotonic() + SPOOL_WAIT_SECONDS
    worker.exposures.flush()
    paths = [path for path in worker.exposures.files() if any(_holds(path, id) for id in ids)]
    while any(map(Path.exists, paths)) and time.monotonic() < deadline:
        time.sleep(0.05)


def _holds(path: Path, user_id: str) -> bool:
    with suppress(FileNotFoundError), path.open("rb") as file:
        wanted = json.dumps(user_id).encode()
        return any(wanted in lines for lines in spool_files.whole_lines(file, 0))
    return False
