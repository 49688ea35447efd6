"""What an erased user leaves in samples and draws: places in the order of ranks, and no more.

A place keeps its rank, so thresholds are what they would have been with the user. Refilling it is
not possible, as the next event in line was never stored.
"""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from assign.audit.events.event import Event
from assign.audit.events.manifest import Manifest
from assign.audit.events.redaction import pseudonym, pseudonyms, without_user
from assign.engine.units import USER_ID
from assign.store.config import records
from assign.store.data import erasures, user_data
from assign.store.database import Connection, Database
from assign.store.ingest import events, holds, links, writer_lock
from assign.store.reviews import reviews
from assign.store.samples import draws

EVENTS_PER_READ = 20_000

Row = dict[str, Any]


def without_erased(connection: Connection, arrived: list[Event]) -> list[Event]:
    if erased := erasures.among(connection, (event.user_id for event in arrived)):
        names = pseudonyms(records.state(connection).store_id, erased)
        erasures.note_dropped_events(connection, names)
        return [event for event in arrived if event.user_id not in erased]
    return arrived


def screened_refusals(connection: Connection, rows: list[Row]) -> list[Row]:
    """Rows for refused events, of which an erased user's keep only a pseudonym."""
    erased = erasures.among(connection, (row["user_id"] for row in rows)) if rows else None
    if not erased:
        return rows
    store_id = records.state(connection).store_id
    blanks = {user: {"user_id": pseudonym(store_id, user), "event": ""} for user in erased}
    return [row | blanks.get(row["user_id"], {}) for row in rows]


def erase_events(database: Database, names: Mapping[str, str]) -> dict[str, set[str]]:
    """The held and the sampled ones, and the links, of these users, each given with a pseudonym.

    Gives each user's event ids.
    """
    for user_id in names:
        with database.write(removes=True) as connection:
            writer_lock.take(connection)  # Waits for writers that asked before the record.
            links.remove_user(connection, user_id)
    with database.read() as connection:
        last = events.numbers(connection).last if names else 0
    erased: dict[str, set[str]] = {user_id: set() for user_id in names}
    after = 0
    while after < last:
        with database.read() as connection:
            found, after = events.of_users(connection, names.keys(), after, EVENTS_PER_READ)
        if found:
            with database.write(removes=True) as connection:
                writer_lock.take(connection)
                for user_id, own in found.items():
                    erased[user_id] |= _blank(connection, own, names[user_id])
    for user_id in names:
        with database.write(removes=True) as connection:
            writer_lock.take(connection)
            holds.forget(connection, [holds.unit_key(USER_ID, user_id), holds.thinned_key(user_id)])
    return erased


def _blank(connection: Connection, numbers: list[int], name: str) -> set[str]:
    ids = {each.event.id for each in events.load(connection, numbers).values()}
    events.blank(connection, numbers, name)
    if max(numbers) > events.numbers(connection).let_go:  # It may not be filed in full.
        erasures.note_dropped_events(connection, [name])
    return ids


def erase_from_draw(connection: Connection, draw_id: str, user_id: str) -> Manifest | None:
    """The new manifest, if the draw had anything of the user."""
    reviews.lock(connection, draw_id)
    before = Manifest.model_validate_json(draws.manifest(connection, draw_id) or "")
    after = without_user(before, user_id, user_data.draw_owners(connection, draw_id))
    if after is before:
        return None
    items = after.erased - before.erased
    user_data.remove_from_draw(connection, draw_id, user_id, after.model_dump_json(), items)
    user_data.redact_reviews(connection, user_id, draw_id)
    return after


def draws_that_may_name(database: Database, id: str) -> Iterator[Row]:
    """Their summaries. It is much quicker than reading each manifest."""
    spelling = json.dumps(id, ensure_ascii=False)[1:-1]
    with database.read() as connection:
        summaries = draws.summaries(connection, None)
    for summary in summaries:
        with database.read() as connection:
            may_name = user_data.may_be_in_draw(connection, summary["id"], id, spelling)
        if may_name:
            yield summary
