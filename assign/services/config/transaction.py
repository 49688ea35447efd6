"""The one way to change config: a transaction that records who, when, what and why.

Approval is enforced here, on what a transaction did, so no route or page can pass it by.
"""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from itertools import takewhile
from typing import Any

import structlog

from assign.audit.events.redaction import listed_values, renamed
from assign.engine.hashing import fingerprint
from assign.engine.units import USER_ID
from assign.errors import Conflict
from assign.services.config import catalog
from assign.services.config.catalog import RecordT
from assign.services.config.edits import Edit, need_approval, redated
from assign.services.config.records import Experiment, Record
from assign.services.fields import require_revision
from assign.services.json_input import same_json
from assign.services.results import decisions
from assign.store.config import history, proposals, records
from assign.store.config.records import Document
from assign.store.data import erasures
from assign.store.database import Connection, Database
from assign.store.results import figures

log = structlog.get_logger()


class Proposed(Exception):
    """The change was not made: it is stored as a proposal, and waits for approval."""

    def __init__(self, proposal_id: str, paused: list[str]) -> None:
        super().__init__(f"the change waits for approval, as proposal {proposal_id}")
        self.proposal_id = proposal_id
        self.paused = paused


def new_salt() -> str:
    return secrets.token_hex(16)


def _following(connection: Connection, last: records.StoreState) -> tuple[datetime, int]:
    """The time and config version of the next change. Versions rise whatever the clocks say."""
    now = records.clock(connection)
    if history.is_ahead(connection, last.changed_at, now):
        log.warning("clocks_disagree", last_change=str(last.changed_at), now=str(now))
    else:
        now = max(now, last.changed_at + timedelta(microseconds=1))
    # Drawn from the clock, so that a store restored from a backup never reuses a number. While a
    # fast clock's version is still ahead, a step of random size does that job.
    by_clock, skew = int(now.timestamp() * 1000), history.CLOCK_SKEW // timedelta(milliseconds=1)
    step = 1 + secrets.randbelow(skew) if last.config_version - by_clock > skew else 1
    return now, max(last.config_version + step, by_clock)


class Transaction:
    def __init__(self, connection: Connection, actor: str, reason: str) -> None:
        last = records.state(connection, lock=True)
        self.connection = connection
        self.store_id = last.store_id
        self.actor = actor
        self.reason = reason
        self.time, self.config_version = _following(connection, last)
        self.requires_approval = catalog.store_settings(connection).require_approval
        self.approval: dict[str, str] = {}
        self.has_changes = False
        # By kind and key. A record that is saved twice has one edit, in the place of the last.
        self.edits: dict[tuple[str, str], Edit] = {}
        self.log_lines: list[tuple[str, dict[str, Any]]] = []

    @property
    def needs_approval(self) -> bool:
        """For what it has done so far."""
        return self.requires_approval and need_approval(self.connection, self.edits.values())

    def stamps(self) -> dict[str, Any]:
        """The fields that a new record starts with."""
        return {"revision": 1, "created_at": self.time, "updated_at": self.time}

    def at_revision(self, kind: type[RecordT], key: str, revision: int) -> RecordT:
        record = catalog.get(self.connection, kind, key)
        require_revision(f"{kind.kind} {key!r}", record.revision, revision)
        return record

    def add(self, record: RecordT, action: str = "created") -> RecordT:
        if records.get(self.connection, record.kind, record.key):
            raise Conflict(f"{record.kind} {record.key!r} exists", field="key", code="exists")
        self._put(action, None, record)
        return record

    def replace(self, before: RecordT, after: RecordT, action: str = "changed") -> RecordT:
        """A change that changes nothing is not recorded."""
        if same_json(before.document(), after.document()):
            return before
        if after.salts()[: len(before.salts())] != before.salts():
            raise Conflict(
                f"{before.kind} {before.key!r} has other salts in this store, and a salt is "
                "never edited",
                code="salt_differs",
            )
        after = after.model_copy(update={"revision": before.revision + 1, "updated_at": self.time})
        self._put(action, before, after)
        if isinstance(before, Experiment) and isinstance(after, Experiment):
            self._keep_results(before, after)
        return after

    def remove(self, record: Record) -> None:
        records.remove(self.connection, record.kind, record.key)
        self.record("deleted", record.kind, record.key, record.document(), None)

    def record(
        self,
        action: str,
        kind: str,
        key: str,
        before: records.Document | None,
        after: records.Document | None,
    ) -> None:
        """Adds to the history. `add`, `replace` and `remove` do so by themselves."""
        what = {"action": action, "kind": kind, "key": key}
        history.add(
            self.connection,
            before,
            after,
            config_version=self.config_version,
            time=self.time,
            actor=self.actor,
            reason=self.reason,  # It may name a user, so it stays where erasure can reach it.
            **what | self.approval,
        )
        self.has_changes = True
        self.log_lines.append(("config_changed", what | self.approval))

    def record_for_store(self, action: str, details: records.Document) -> None:
        """Something that was done to the store as a whole."""
        self.record(action, "store", self.store_id, None, details)

    def forget(self) -> list[Edit]:
        """Once its writes are rolled back. Gives the edits that it had made."""
        edits = list(self.edits.values())
        self.edits, self.log_lines, self.has_changes = {}, [], False
        return edits

    def _keep_results(self, before: Experiment, after: Experiment) -> None:
        """A stop keeps the figures as they stood, for as long as the phase stays stopped."""
        if before.status in ("running", "paused") and after.status in ("stopped", "archived"):
            decisions.note_stop(self.connection, before, self.time, self.actor)
        elif before.status in ("stopped", "archived") and after.status in ("running", "paused"):
            figures.drop_decision(self.connection, (after.key, after.phase))

    def _put(self, action: str, before: Record | None, after: Record) -> None:
        document = after.document()
        if isinstance(after, Experiment):
            _refuse_erased(self.connection, before.document() if before else None, document)
        records.put(self.connection, after.kind, after.key, self.config_version, document)
        sides = _abridged(before.document(), document) if before else (None, document)
        self.record(action, after.kind, after.key, *sides)
        first = self.edits.pop((after.kind, after.key), Edit(action, before, after))
        self.edits[after.kind, after.key] = first._replace(after=after)
        for salt in dict.fromkeys(after.salts()):
            if not before or salt not in before.salts():
                line = {after.kind: after.key, "salt": salt, "salt_fingerprint": fingerprint(salt)}
                self.log_lines.append(("salt_created", line))
        for seed, sampler in _seeds(after).items():
            if seed not in _seeds(before):
                line = {"experiment": after.key, "sampler": sampler, "seed": seed}
                self.log_lines.append(("seed_created", line))


@contextmanager
def config_transaction(
    database: Database,
    actor: str,
    reason: str = "",
    *,
    dry_run: bool = False,
    needs_no_approval: bool = False,
) -> Iterator[Transaction]:
    """If what was done needs approval, it is undone and proposed, and leaving raises `Proposed`.

    `needs_no_approval` is for carrying out what was approved before, and for erasures.
    """
    with database.write() as connection:
        transaction, proposal_id = Transaction(connection, actor, reason), None
        if needs_no_approval:
            transaction.requires_approval = False
        start = connection.begin_nested() if transaction.requires_approval else None
        yield transaction
        if dry_run or not transaction.has_changes:
            connection.rollback()
            return
        if start and transaction.needs_approval and not database.is_opened_by_command:
            start.rollback()
            wanted = [_after_any_pause(transaction, edit) for edit in transaction.forget()]
            _outdate_proposals(transaction)
            proposal_id = _propose(transaction, [edit for edit in wanted if edit])
        else:
            if transaction.needs_approval:
                transaction.log_lines.append(("saved_without_approval", {}))
            _outdate_proposals(transaction)
        if transaction.has_changes:
            records.set_version(connection, transaction.config_version, transaction.time)
    for event, fields in transaction.log_lines:
        log.info(event, **fields, actor=actor, config_version=transaction.config_version)
    for listener in database.config_listeners:
        listener()
    if proposal_id:
        raise Proposed(proposal_id, paused=[key for _, key in transaction.edits])


def _after_any_pause(transaction: Transaction, edit: Edit) -> Edit | None:
    """Pausing never waits, even when it comes with a change that does. Gives what is left."""
    before, after = edit.before, edit.after
    if not (isinstance(before, Experiment) and isinstance(after, Experiment)):
        return edit
    if (before.status, after.status) != ("running", "paused"):
        return edit
    paused = transaction.replace(before, before.model_copy(update={"status": "paused"}))
    return None if same_json(paused.document(), after.document()) else edit._replace(before=paused)


def _propose(transaction: Transaction, edits: list[Edit]) -> str:
    """Gives its id. An author who repeats what already waits gets that proposal."""
    connection, subjects = transaction.connection, [edit.subject for edit in edits]
    stored = [edit.stored() for edit in edits]
    for each in proposals.waiting(connection):
        if (each["author"], each["subjects"]) == (transaction.actor, subjects):
            earlier = proposals.get(connection, each["id"]) or {}
            if same_json(redated(earlier["edits"], each["created_at"], transaction.time), stored):
                return str(each["id"])
    id, why = secrets.token_hex(6), {"author": transaction.actor, "reason": transaction.reason}
    proposals.add(
        connection, id=id, created_at=transaction.time, subjects=subjects, edits=stored, **why
    )
    transaction.log_lines.append(("change_proposed", {"proposal_id": id, "subjects": subjects}))
    return id


def _outdate_proposals(transaction: Transaction) -> None:
    connection = transaction.connection
    for proposal in proposals.waiting(connection) if transaction.edits else ():
        for subject in proposal["subjects"]:
            if edit := transaction.edits.get((subject["kind"], subject["key"])):
                note = f"{transaction.actor} {edit.action} {subject['kind']} {subject['key']!r}"
                proposals.close(connection, proposal["id"], "stale", transaction.time, None, note)


def _abridged(
    before: records.Document, after: records.Document
) -> tuple[records.Document, records.Document]:
    """Without the past phases that both sides share, or history would grow as their square.

    The first stays, as it names an imported experiment's id attribute, which erasure needs.
    """
    if "phases" not in before:
        return before, after
    past = zip(before["phases"][:-1], after["phases"], strict=False)
    shared = max(sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], past)), 1)
    old, new = (
        {"phases": each["phases"][:1] + each["phases"][shared:]} for each in (before, after)
    )
    return before | old, after | new


def _seeds(record: Record | None) -> dict[str, str]:
    if not isinstance(record, Experiment):
        return {}
    return {sampler.seed: sampler.key for sampler in record.samplers + record.retired_samplers}


def _refuse_erased(connection: Connection, before: Document | None, after: Document) -> None:
    """Or an old export, or a form that was open, would put an erased id back."""
    added = listed_values(after) - (listed_values(before) if before else set())
    units = {USER_ID, after.get("unit", USER_ID)}
    erased = [(id, unit) for unit in units for id in erasures.among(connection, added, unit)]
    for user_id, unit in sorted(erased):
        if renamed(after, user_id, "", unit) != after:
            raise Conflict(
                f"{after['key']!r} names {user_id!r}, who was erased. Take the id out, or start "
                "from the present config, which still keeps out whoever was kept out",
                code="erased_user",
            )
