"""What a restore must not undo: access that was taken away, and erasures.

Only restrictions carry over. A token, person or promotion that came after the backup is lost with
it, so a restore also removes access that should never have been given.
"""

from collections import Counter
from typing import Any, NamedTuple

from assign.services.accounts import STAFF_ROLES, get_account
from assign.services.erasures import repeat_erasures
from assign.services.tokens import revoke_token
from assign.services.transaction import Transaction, config_transaction
from assign.store import accounts, config, erasures, sessions, tokens
from assign.store.database import Connection, Database

REASON = "Carried over from the store that a restore replaced"


class Safeguards(NamedTuple):
    state: config.StoreState
    revoked_tokens: set[str]
    people: dict[str, dict[str, Any]]
    """By id, with their password hashes."""
    sessions: set[str]
    links: set[str]
    erasures: list[dict[str, Any]]


def read_safeguards(connection: Connection) -> Safeguards:
    return Safeguards(
        config.state(connection),
        {token["id"] for token in tokens.every(connection) if token["revoked_at"]},
        accounts.with_passwords(connection),
        sessions.hashes(connection),
        accounts.link_hashes(connection),
        erasures.every(connection),
    )


def carry_over(restored: Database, actor: str, kept: Safeguards) -> Counter[str]:
    """How many of each kind the backup lacked. Doing it again changes nothing."""
    carried: Counter[str] = Counter()
    with restored.read() as connection:
        active = {token["id"] for token in tokens.every(connection) if not token["revoked_at"]}
    for token_id in sorted(active & kept.revoked_tokens):
        revoke_token(restored, actor, token_id, REASON)
        carried["revoked tokens"] += 1
    with config_transaction(restored, actor, REASON) as transaction:
        for id, person in accounts.with_passwords(transaction.connection).items():
            if id in kept.people:
                carried += _restrict(transaction, person, kept.people[id])
    with restored.write() as connection:
        for sha256 in sessions.hashes(connection) - kept.sessions:
            sessions.remove(connection, sha256=sha256)
            carried["ended sessions"] += 1
        for sha256 in accounts.link_hashes(connection) - kept.links:
            accounts.remove_links(connection, sha256=sha256)
            carried["used or void links"] += 1
    carried["erasures"] = repeat_erasures(restored, actor, REASON, kept.erasures)
    return +carried


def _restrict(transaction: Transaction, then: dict[str, Any], now: dict[str, Any]) -> Counter[str]:
    """Even the last admin is not spared: `assign account invite` makes another."""
    changes: dict[str, dict[str, Any]] = {}
    if now["disabled_at"] and not then["disabled_at"]:
        changes["disabled people"] = {"disabled_at": now["disabled_at"]}
    if STAFF_ROLES.index(now["role"]) > STAFF_ROLES.index(then["role"]):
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
