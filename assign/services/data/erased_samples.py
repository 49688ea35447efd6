"""What an erased user leaves in samples and draws: places in the order of ranks, and no more.

A place keeps its rank, so thresholds are what they would have been with the user. Refilling it is
not possible, as the next event in line was never stored.
"""

import json
from collections.abc import Collection
from typing import Any

from assign.audit.events.manifest import Manifest
from assign.audit.events.redaction import pseudonym, without_user
from assign.store.config import records
from assign.store.data import erasures, user_data
from assign.store.database import Connection
from assign.store.reviews import reviews
from assign.store.samples import draws

Row = dict[str, Any]


def screened(connection: Connection, rows: list[Row]) -> list[Row]:
    """Rows for reservoirs, with places for those of erased users."""
    erased = erasures.among(connection, (row["user_id"] for row in rows)) if rows else None
    return with_places(connection, rows, erased) if erased else rows


def screened_refusals(connection: Connection, rows: list[Row]) -> list[Row]:
    """Rows for refused events, of which an erased user's keep only a pseudonym."""
    erased = erasures.among(connection, (row["user_id"] for row in rows)) if rows else None
    if not erased:
        return rows
    store_id = records.state(connection).store_id
    blanks = {user: {"user_id": pseudonym(store_id, user), "event": ""} for user in erased}
    return [row | blanks.get(row["user_id"], {}) for row in rows]


def with_places(connection: Connection, rows: list[Row], user_ids: Collection[str]) -> list[Row]:
    """An event's id can name its user, so it is hidden too."""
    store_id = records.state(connection).store_id
    others, places = [], {}
    for row in sorted(rows, key=lambda row: -row["rank"]):  # A unit's smallest rank stays.
        if row["user_id"] in user_ids:
            names = {name: pseudonym(store_id, row[name]) for name in ("unit", "user_id")}
            blanks = {"event_id": "", "event": "", "history_rank": None}
            places[row["reservoir_id"], row["unit"]] = row | names | blanks
        else:
            others.append(row)
    return [*others, *places.values()]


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


def may_be_in_draw(connection: Connection, draw_id: str, user_id: str) -> bool:
    """Much quicker than reading the manifest."""
    spelling = json.dumps(user_id, ensure_ascii=False)[1:-1]
    return user_data.may_be_in_draw(connection, draw_id, user_id, spelling)
