"""Items on which reviewers disagree, and the rulings that settle them.

These are for editors. A reviewer who saw an item become disputed would know a colleague's verdict.
"""

from collections import defaultdict
from datetime import UTC, datetime

from assign.errors import Conflict
from assign.services.fields import Flag, Model
from assign.services.reviews.blinding import ShownEvent
from assign.services.reviews.reviews import load, while_open
from assign.services.reviews.verdicts import (
    NewVerdict,
    Ruling,
    check_verdict,
    find_item,
    item_events,
)
from assign.stats.agreement import leading
from assign.store.database import Connection, Database
from assign.store.reviews import rulings, verdicts


class NewRuling(NewVerdict):
    replace: Flag = False
    """Must be true to replace someone else's ruling."""


class Dispute(Model):
    item: str
    verdicts: list[NewVerdict]
    """Without their reviewers, and not in the order given, so that neither sways the ruling."""
    tied: bool
    """No verdict is the most frequent, so the item is unresolved until it has a ruling."""
    ruling: Ruling | None


class DisputedItem(Dispute):
    group: None = None
    """Never told, so that a ruling is blind."""
    events: list[ShownEvent]
    capped: bool


class Disputes(Model):
    disputes: list[Dispute]
    """Ties first."""
    unruled: int
    unresolved: int
    """The ties that have no ruling."""

    def next_unruled(self, after: str | None = None) -> str | None:
        """Going round to the start, but never back to `after` itself."""
        place = next((n for n, each in enumerate(self.disputes) if each.item == after), -1)
        others = self.disputes[place + 1 :] + self.disputes[: max(place, 0)]
        return next((each.item for each in others if not each.ruling), None)


def list_disputes(database: Database, draw_id: str) -> Disputes:
    with database.read() as connection:
        load(connection, draw_id)
        return disputes_of(connection, draw_id=draw_id)


def read_dispute(database: Database, draw_id: str, item_id: str) -> DisputedItem:
    with database.read() as connection:
        review, item = load(connection, draw_id), find_item(connection, draw_id, item_id)
        events, capped = item_events(connection, review, item)
        return DisputedItem(**dict(_dispute(connection, item_id)), events=events, capped=capped)


def give_ruling(
    database: Database, actor: str, draw_id: str, item_id: str, new: NewRuling
) -> Ruling:
    """It stands above the item's verdicts, even if they are revised later."""
    with while_open(database, draw_id) as (connection, review):
        find_item(connection, draw_id, item_id)
        check_verdict(review, new)
        if earlier := _dispute(connection, item_id).ruling:
            if (earlier.verdict, earlier.note, earlier.ruled_by) == (new.verdict, new.note, actor):
                return earlier
            if earlier.ruled_by != actor and not new.replace:
                ruled = "a skip" if earlier.verdict is None else repr(earlier.verdict)
                raise Conflict(f"{earlier.ruled_by} has already ruled {ruled}", code="ruled")
        ruling = Ruling(verdict=new.verdict, note=new.note, ruled_by=actor, time=datetime.now(UTC))
        rulings.put(connection, draw_id, item_id, dict(ruling))
        return ruling


def disputes_of(connection: Connection, **equal: str) -> Disputes:
    """An item that has a ruling stays listed, even if its reviewers have come to agree."""
    given, ruled = defaultdict(list), rulings.by_item(connection, **equal)
    for row in verdicts.every(connection, **equal):
        given[row.item_id].append(row)
    found = []
    for item_id, rows in given.items():
        said = [row.verdict for row in rows if row.verdict is not None]
        if len(set(said)) > 1 or item_id in ruled:
            rows.sort(key=lambda row: (row.verdict is None, row.verdict or "", row.note))
            found.append(
                Dispute(
                    item=item_id,
                    verdicts=[NewVerdict(verdict=row.verdict, note=row.note) for row in rows],
                    tied=len(leading(said)) > 1,
                    ruling=Ruling(**ruled[item_id]) if item_id in ruled else None,
                )
            )
    found.sort(key=lambda dispute: not dispute.tied)
    unruled = [dispute.tied for dispute in found if not dispute.ruling]
    return Disputes(disputes=found, unruled=len(unruled), unresolved=sum(unruled))


def _dispute(connection: Connection, item_id: str) -> Dispute:
    if found := disputes_of(connection, item_id=item_id).disputes:
        return found[0]
    raise Conflict("its reviewers do not disagree, so it needs no ruling", code="not_disputed")
