"""Which units an erasure is about, and what it removes of them beside their users' data.

A unit goes together with everyone who was seen with it: their events carry its id or count for it,
and no draw that kept them could be replayed without its exposure.
"""

from typing import Any

from assign.audit.events.manifest import Manifest
from assign.audit.events.redaction import without_unit
from assign.engine.units import USER_ID
from assign.errors import Invalid
from assign.services.config import catalog
from assign.services.config.records import Experiment
from assign.services.data.erased_samples import draws_that_may_name
from assign.services.ingest.unit_links import units_of
from assign.store.data import user_data
from assign.store.database import Connection, Database
from assign.store.ingest import exposures, holds, links, writer_lock
from assign.store.reviews import reviews
from assign.store.samples import draws


def units_with_id(connection: Connection, id: str) -> dict[str, set[str]]:
    """The users of each stored unit that has this id, by the unit's name."""
    found = links.users_of(connection, id)
    rows = [row for row in exposures.of_id(connection, id) if row.unit_id == id]
    for unit in set(units_of(connection, {row.experiment for row in rows}).values()) - {USER_ID}:
        found.setdefault(unit, set())
    return found


def implied_units(connection: Connection, id: str, found: dict[str, set[str]]) -> list[str]:
    """Those of `found` that an id stands for unasked: the ones of a single person, like a device.

    Never for a number, as user 42 has nothing to do with account 42.
    """
    if id.isdecimal() or not found:
        return []
    is_user = links.has_user(connection, id) or bool(names_counting(connection, USER_ID, id))
    return [unit for unit, users in found.items() if len(users - {id}) <= (0 if is_user else 1)]


def require_unit(connection: Connection, unit: str) -> None:
    known = {each.unit for each in catalog.every(connection, Experiment)}
    if unit not in known.union(links.units(connection)):
        raise Invalid(f"no experiment has the unit {unit!r}", field="unit")


def names_counting(connection: Connection, unit: str, id: str) -> list[str]:
    """The experiments and holdouts that have this unit, and an exposure of this one."""
    names = {row.experiment for row in exposures.of_id(connection, id) if row.unit_id == id}
    return [name for name, own in units_of(connection, names).items() if own == unit]


def remove_unit(connection: Connection, unit: str, id: str) -> int:
    """Gives the number of its exposures."""
    writer_lock.take(connection)
    links.remove_unit(connection, unit, id)
    holds.forget(connection, [holds.unit_key(unit, id)])
    return user_data.remove_of_unit(connection, id, names_counting(connection, unit, id))


def erase_from_manifests(database: Database, unit: str, id: str) -> list[dict[str, Any]]:
    """Their config may name it. Gives the summaries of the draws that changed."""
    changed = []
    for summary in draws_that_may_name(database, id):
        with database.write() as connection:
            reviews.lock(connection, summary["id"])
            before = Manifest.model_validate_json(draws.manifest(connection, summary["id"]) or "")
            if (after := without_unit(before, unit, id)) is not before:
                user_data.replace_manifest(connection, summary["id"], after.model_dump_json())
                changed.append(summary)
    return changed
