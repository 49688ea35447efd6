"""Whose links a manifest lists, because replay could not find them in a log and an export.

Replay knows only some of a user's links. It must place the events of the users in the sample
exactly. For anyone else it does no harm to miss an event, which was not sampled: the harm is to
put one where it never was.
"""

from collections.abc import Collection, Iterator, Mapping
from itertools import pairwise

from assign.audit.events.attribution import Link, without_repeats
from assign.audit.events.event import DAY_SECONDS, MICROSECONDS
from assign.services.samples.live_samples import Stored
from assign.store.data import erasures, retention
from assign.store.database import Connection
from assign.store.ingest import batches, exposures, links, progress


def listed_links(connection: Connection, stored: Stored, days: range) -> dict[str, list[Link]]:
    unit, until = stored.audited.timeline.unit, stored.cursors.links
    users = {event.user_id for group in stored.groups.values() for event in group.events}
    refused = batches.refused_users(connection)  # A log shows links that the store never took.
    users |= refused - erasures.among(connection, refused)
    for page in links.unusual_users(connection, unit):
        if histories := links.of_users(connection, unit, page, until):
            users.update(_misplaceable(connection, stored, days, histories))
    found = links.of_users(connection, unit, users, until)
    return {user: without_repeats(found.get(user, [])) for user in sorted(users)}


def _misplaceable(
    connection: Connection, stored: Stored, days: range, histories: Mapping[str, list[Link]]
) -> Iterator[str]:
    """Replay could take a link too soon, or miss a change of unit and keep to the one before."""
    key, unit = stored.audited.timeline.key, stored.audited.timeline.unit
    unit_ids = {link.unit_id for history in histories.values() for link in history}
    rows = exposures.as_of(connection, key, unit_ids, stored.cursors.exposures)
    in_groups: Collection[str] = unit_ids
    if not progress.has_linked(connection, key):  # So only an exposure can give a unit a group.
        pruned = retention.pruned_exposures(connection, [key], unit, unit_ids)
        in_groups = {row.unit_id for row in rows} | {unit_id for unit_id, _ in pruned}
    start = days.start * DAY_SECONDS * MICROSECONDS  # A log may begin with the draw's first day.
    end = min(days.stop * DAY_SECONDS, int(stored.newest_event) + 1) * MICROSECONDS
    shown = {(row.user_id, row.time, row.unit_id) for row in rows}
    shown |= {each for each in links.from_events(connection, unit, histories) if each[1] >= start}
    for user, history in histories.items():
        own = [link for link in history if link.time < end]
        changes = (new for old, new in pairwise(own) if new.unit_id != old.unit_id)
        if any(link.unit_id in in_groups for link in own) and (
            any(link.counts_from for link in own)
            or any((user, link.time, link.unit_id) not in shown for link in changes)
        ):
            yield user
