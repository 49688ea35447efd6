"""Erasing one user's data.

The erasure is recorded first, and from that commit nothing more of the user is stored. What is
there already goes in short transactions, so an erasure that is cut short can simply be repeated.
"""

import json
import secrets
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import structlog

from assign.audit.erasure import PSEUDONYM, pseudonym, redacted, renamed
from assign.errors import Invalid
from assign.services import catalog
from assign.services.audit import spool_files
from assign.services.audit.erased import erase_from_draw, may_be_in_draw, with_places
from assign.services.fields import Model, Prose, Time, UserId
from assign.services.records import Experiment
from assign.services.transaction import Transaction, config_transaction
from assign.services.worker import Worker
from assign.store import erasures, history, sqlite_files, user_data
from assign.store.audit import draws, reservoirs
from assign.store.database import Database

LISTED = 100
RESERVOIRS_PER_READ = 50
SPOOL_WAIT_SECONDS = 3
# A shorter id, such as 50, is a common word too. It is blacked out only beside the user's data.
DISTINCTIVE_LENGTH = 6

log = structlog.get_logger()


class NewErasure(Model):
    user_id: UserId
    reason: Prose = ""
    """Such as the request's ticket number. The user's id is blacked out of it."""


class Erasure(Model):
    id: str
    actor: str
    reason: str
    requested_at: Time
    completed_at: Time | None = None
    """Null if it is under way, or was cut short and must be repeated."""


class Erased(Erasure):
    exposures: int
    sampled_events: int
    """An event counts once for each sampler that held it."""
    draws: list[str]
    """Their manifests and checksums have changed."""
    experiments: list[str]
    """Those whose overrides or targeting named the user, now or in the past."""


def erase_user(worker: Worker, actor: str, new: NewErasure) -> Erased:
    database, user_id = worker.database, new.user_id
    if PSEUDONYM.fullmatch(user_id):
        raise Invalid("is the pseudonym of a user who is already erased", field="user_id")
    with config_transaction(database, actor, redacted(new.reason, user_id)) as transaction:
        name = pseudonym(transaction.store_id, user_id)
        erasure = Erasure(
            id=secrets.token_hex(6),
            actor=actor,
            reason=transaction.reason,
            requested_at=transaction.time,
        )
        erasures.put(transaction.connection, name, **dict(erasure))
        experiments = _erase_from_config(transaction, user_id, name)
        transaction.record("requested", "erasure", erasure.id, None, None)
    with database.write() as connection:
        exposures = user_data.remove_exposures(connection, user_id)
    with database.write() as connection:
        user_data.blank_refusals(connection, user_id, name)
    sampled = _erase_from_samples(database, user_id)
    changed_draws = _erase_from_draws(database, user_id, erasure.id)
    _empty_spool(worker, user_id)
    if database.is_sqlite:
        sqlite_files.compact(database)
    with database.write() as connection:
        erasures.complete(connection, erasure.id, name, now := datetime.now(UTC))
    return Erased(
        **dict(erasure) | {"completed_at": now},
        exposures=exposures,
        sampled_events=sampled,
        draws=changed_draws,
        experiments=experiments,
    )


def list_erasures(database: Database) -> list[Erasure]:
    """The latest, after any that are incomplete. The history has them all."""
    with database.read() as connection:
        return [Erasure(**row) for row in erasures.latest(connection, LISTED)]


def _erase_from_config(transaction: Transaction, user_id: str, name: str) -> list[str]:
    connection, spelling = transaction.connection, json.dumps(user_id)[1:-1]
    for key in sorted(set(history.mentioning(connection, Experiment.kind, spelling).values())):
        current = catalog.get(connection, Experiment, key)
        document = renamed(current.document(), user_id, name)
        document["overrides"] = [each for each in document["overrides"] if each["user_id"] != name]
        transaction.replace(current, Experiment.model_validate(document))
    rewritten = {}
    for id, key in history.mentioning(connection, Experiment.kind, spelling).items():
        documents = history.documents(connection, id)
        before, after = (each and renamed(each, user_id, name) for each in documents)
        if [before, after] != documents:
            history.rewrite(connection, id, before, after)
            rewritten[id] = key
    everywhere = len(user_id) >= DISTINCTIVE_LENGTH
    user_data.redact_reasons(connection, user_id, None if everywhere else list(rewritten))
    return sorted(set(rewritten.values()))


def _erase_from_samples(database: Database, user_id: str) -> int:
    """It reads them all: an index by user would slow every batch of events."""
    with database.read() as connection:
        ids = user_data.reservoir_ids(connection)
    erased = 0
    for start in range(0, len(ids), RESERVOIRS_PER_READ):
        with database.read() as connection:
            page = ids[start : start + RESERVOIRS_PER_READ]
            holding = user_data.reservoirs_holding(connection, page, user_id)
        for reservoir in holding:
            with database.write() as connection:
                rows = user_data.take_sampled(connection, reservoir, user_id)
                reservoirs.put(connection, with_places(connection, rows, {user_id}))
            erased += len(rows)
    return erased


def _erase_from_draws(database: Database, user_id: str, erasure_id: str) -> list[str]:
    with database.read() as connection:
        ids = [summary["id"] for summary in draws.summaries(connection, None)]
    changed = []
    for draw_id in ids:
        with database.read() as connection:
            if not may_be_in_draw(connection, draw_id, user_id):
                continue
        with database.write() as connection:
            manifest = erase_from_draw(connection, draw_id, user_id)
        if manifest:
            changed.append(draw_id)
            log.info("draw_resealed", draw=draw_id, erasure=erasure_id, checksum=manifest.checksum)
    if len(user_id) >= DISTINCTIVE_LENGTH:
        with database.write() as connection:
            user_data.redact_reviews(connection, user_id, None)
    return changed


def _empty_spool(worker: Worker, user_id: str) -> None:
    """Draining drops the user's lines, and a file goes once its writer has begun another."""
    deadline = time.monotonic() + SPOOL_WAIT_SECONDS
    worker.exposures.flush()
    paths = [path for path in worker.exposures.files() if _holds(path, user_id)]
    while any(map(Path.exists, paths)) and time.monotonic() < deadline:
        time.sleep(0.05)


def _holds(path: Path, user_id: str) -> bool:
    with suppress(FileNotFoundError), path.open("rb") as file:
        wanted = json.dumps(user_id).encode()
        return any(wanted in lines for lines in spool_files.whole_lines(file, 0))
    return False
