"""Backing up and restoring a SQLite store. Both work while it is being served.

A restore undoes no erasure, and gives back no access that was taken away.

Only restrictions carry over. A token, person or promotion that came after the backup is lost with
it, so a restore also removes access that should never have been given.
"""

import os
import sqlite3
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from assign.errors import Conflict, Invalid, Unavailable
from assign.services.access.accounts import STAFF_ROLES, get_account, has_admin
from assign.services.access.tokens import revoke_token
from assign.services.alerts.webhooks import delete_webhook
from assign.services.config import catalog
from assign.services.config.store_settings import StoreSettingsChange, save_settings
from assign.services.config.transaction import Transaction, config_transaction
from assign.services.data.erasures import repeat_erasures
from assign.services.installation import connect, connect_existing, refuse_moved
from assign.settings import Settings
from assign.store.access import accounts, sessions, tokens
from assign.store.alerts import deliveries, webhooks
from assign.store.config import records
from assign.store.data import erasures, sqlite_files
from assign.store.database import Connection, Database
from assign.store.migrate import migrate

REASON = "Carried over from the store that a restore replaced"


class Safeguards(NamedTuple):
    state: records.StoreState
    revoked_tokens: set[str]
    people: dict[str, dict[str, Any]]
    """By id, with their password hashes."""
    sessions: set[str]
    links: set[str]
    erasures: list[dict[str, Any]]
    require_approval: bool
    webhooks: set[str]
    unfinished_deliveries: set[str]


def _read_safeguards(connection: Connection) -> Safeguards:
    return Safeguards(
        records.state(connection),
        tokens.revoked_ids(connection),
        accounts.with_passwords(connection),
        sessions.hashes(connection),
        accounts.link_hashes(connection),
        erasures.every(connection),
        catalog.store_settings(connection).require_approval,
        {webhook.id for webhook in webhooks.every(connection)},
        deliveries.unfinished(connection),
    )


def carry_over(restored: Database, actor: str, kept: Safeguards) -> Counter[str]:
    """How many of each kind the backup lacked. Doing it again changes nothing."""
    carried: Counter[str] = Counter()
    with restored.read() as connection:
        active = {token["id"] for token in tokens.every(connection) if not token["revoked_at"]}
        webhook_ids = {webhook.id for webhook in webhooks.every(connection)}
    for webhook_id in sorted(webhook_ids - kept.webhooks):
        delete_webhook(restored, actor, webhook_id, REASON)
        carried["deleted webhooks"] += 1
    for token_id in sorted(active & kept.revoked_tokens):
        revoke_token(restored, actor, token_id, REASON)
        carried["revoked tokens"] += 1
    with config_transaction(restored, actor, REASON) as transaction:
        for id, person in accounts.with_passwords(transaction.connection).items():
            if id in kept.people:
                carried += _restrict(transaction, person, kept.people[id])
        if kept.require_approval and not transaction.requires_approval:
            save_settings(transaction, StoreSettingsChange(require_approval=True))
            carried["required approval"] += 1
    with restored.write() as connection:
        for sha256 in sessions.hashes(connection) - kept.sessions:
            sessions.remove(connection, sha256=sha256)
            carried["ended sessions"] += 1
        for sha256 in accounts.link_hashes(connection) - kept.links:
            accounts.remove_links(connection, sha256=sha256)
            carried["used or void links"] += 1
        for delivery_id in deliveries.unfinished(connection) - kept.unfinished_deliveries:
            deliveries.remove(connection, delivery_id)
    carried["erasures"] = repeat_erasures(restored, actor, REASON, kept.erasures)
    return +carried


def _restrict(transaction: Transaction, then: dict[str, Any], now: dict[str, Any]) -> Counter[str]:
    """Even the last admin is not spared: `assign account invite` makes another."""
    changes: dict[str, dict[str, Any]] = {}
    if now["disabled_at"] and not then["disabled_at"]:
        changes["disabled people"] = {"disabled_at": now["disabled_at"]}
    power = {role: rank for rank, role in enumerate(reversed(STAFF_ROLES), 1)}
    if power.get(now["role"], 0) < power.get(then["role"], 0):
        changes["demotions"] = {"role": now["role"]}
    if now["password_hash"] != then["password_hash"]:
        changes["changed passwords"] = {f: now[f] for f in ("password_hash", "joined_at", "name")}
    if changes:
        connection = transaction.connection
        before = get_account(connection, then["id"]).model_dump(mode="json")
        for fields in changes.values():
            accounts.update(connection, then["id"], **fields)
        after = get_account(connection, then["id"]).model_dump(mode="json")
        transaction.record("changed", "account", then["email"], before, after)
    return Counter(changes.keys())


class Restored(NamedTuple):
    carried: Counter[str] | None
    """What came over from the replaced store, by kind. None if it was not the backup's store."""
    lost_last_admin: bool


def back_up(settings: Settings, file: Path) -> None:
    """It does not migrate, so a new release can back up a store before it first serves it."""
    with closing(connect_existing(settings)) as database:
        store = _file_of(database, "pg_dump")
        if file.exists():
            raise Conflict(f"{file} exists, and a backup is never overwritten")
        with _checked_copy(store, file.parent) as (_, copy):
            copy.rename(file)


def restore(settings: Settings, file: Path, actor: str, *, replace: bool) -> Restored:
    """The backup is checked and made ready apart, so a bad one leaves the store as it was."""
    with closing(connect(settings)) as database:
        store = _file_of(database, "pg_restore")
        if store.exists() and not replace:
            raise Conflict(f"{store} exists; pass --replace to lose all that the backup lacks")
        with _checked_copy(file, store.parent) as (restored, copy):
            migrate(restored)
            try:
                return _overwrite(database, restored, copy, actor, ascii(file.name)[1:-1])
            except sqlite_files.ERRORS as error:
                raise Unavailable(
                    f"{store} cannot be overwritten: {getattr(error, 'orig', error)}. If it is "
                    "damaged, stop the server, move that file away and restore again"
                ) from error


def _overwrite(
    database: Database, restored: Database, copy: Path, actor: str, name: str
) -> Restored:
    """Not by renaming: SQLite would play a crashed store's journal into the new file."""
    with restored.read() as connection:
        store_id, had_admin = records.state(connection).store_id, has_admin(connection)

    def safeguards(connection: Connection) -> Safeguards | None:
        is_same = records.is_store(connection) and records.state(connection).store_id == store_id
        return _read_safeguards(connection) if is_same else None

    # Erasing takes time, so the store is locked only for what changes meanwhile.
    with database.read() as connection:
        kept = safeguards(connection)
    carried = carry_over(restored, actor, kept) if kept else Counter[str]()
    with sqlite_files.overwriting(database, copy) as connection:
        if kept := safeguards(connection):
            carried += carry_over(restored, actor, kept)
        with config_transaction(restored, actor) as transaction:
            if kept:  # A fast clock may have put the replaced store's version ahead.
                floor = kept.state.config_version + 1
                transaction.config_version = max(transaction.config_version, floor)
            transaction.record_for_store("restored", {"backup": name})
            lost_last_admin = had_admin and not has_admin(transaction.connection)
    return Restored(carried if kept else None, lost_last_admin)


def _file_of(database: Database, program: str) -> Path:
    if not database.is_sqlite:
        raise Invalid(f"this store is on PostgreSQL, so use {program}; see docs/data.md")
    return sqlite_files.path_of(database)


@contextmanager
def _checked_copy(source: Path, folder: Path) -> Iterator[tuple[Database, Path]]:
    """A sound store in a temporary file that only its owner can read."""
    if not folder.is_dir():
        raise Invalid(f"there is no folder {folder}")
    descriptor, name = tempfile.mkstemp(".partial", ".assign-", folder)
    os.close(descriptor)
    copy = Path(name)
    try:
        try:
            sqlite_files.copy(source, copy)
            damage = sqlite_files.damage(copy)
        except sqlite3.Error as error:
            raise Invalid(f"{source} cannot be copied: {error}") from error
        if damage:
            raise Invalid(f"{source} is damaged: {damage}")
        with closing(Database(sqlite_files.url_of(copy))) as database:
            with database.read() as connection:
                if not records.is_store(connection):
                    raise Invalid(f"{source} is not a store of assign")
            refuse_moved(database)
            yield database, copy
    finally:
        copy.unlink(missing_ok=True)
