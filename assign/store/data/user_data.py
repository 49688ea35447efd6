"""Finding and removing what the tables hold of one user."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

from sqlalchemy import Column, Connection, Table, Text, cast, exists, or_, select, true, tuple_

from assign.audit.events.redaction import PROSE_FIELDS, listed_values, qualified, redacted
from assign.store.config.history import changes
from assign.store.config.proposals import proposals
from assign.store.config.records import read_document
from assign.store.data.erasures import erasures
from assign.store.data.retention import pruned_users
from assign.store.health import counts
from assign.store.health.refusals import examples as refusal_examples
from assign.store.ingest import links, spools, writer_lock
from assign.store.ingest.batches import refusals
from assign.store.ingest.exposures import exposures, of_id, replaced
from assign.store.results import changes as data_changes
from assign.store.results import figures
from assign.store.reviews.reviews import reviews
from assign.store.reviews.rulings import review_rulings
from assign.store.reviews.standing import standing_reviews
from assign.store.reviews.verdicts import review_verdicts
from assign.store.samples.draws import draw_events, draws
from assign.store.schema import metadata

_REVIEW_PROSE = (
    *reviews.c["title", "instructions", "withdrawal_reason"],
    review_verdicts.c.note,
    review_rulings.c.note,
)
_PROSE = (
    changes.c.reason,
    erasures.c.reason,
    *proposals.c["reason", "note"],
    *_REVIEW_PROSE,
    *standing_reviews.c["title", "instructions"],
)


def possible_ids(connection: Connection) -> Iterator[str]:
    """Every text that a pseudonym may have been made from, with repeats."""
    units = {*links.units(connection), *(each.get("unit") for each in _documents(connection))}
    for text in _stored_texts(connection):
        yield text
        yield from (qualified(unit, text) for unit in units if isinstance(unit, str))


def _stored_texts(connection: Connection) -> Iterator[str]:
    for table in metadata.tables.values():
        for name in {"user_id", "unit_id"}.intersection(table.c.keys()):
            yield from filter(None, connection.scalars(select(table.c[name])))
    for column in _PROSE:
        for prose in connection.scalars(select(column)):
            yield from _words(prose)
    for document in _documents(connection):
        yield from _words(" ".join(str(document.get(field, "")) for field in PROSE_FIELDS))
        with suppress(LookupError, TypeError):  # It is damaged, or no experiment.
            yield from listed_values(document)
    for manifest in connection.scalars(select(draws.c.manifest)):
        yield from (event["user_id"] for event in json.loads(manifest)["refused"])


def _documents(connection: Connection) -> Iterator[dict[str, Any]]:
    """Every record that was saved or proposed."""
    for key, text in connection.execute(select(changes.c.key, cast(changes.c.after, Text))):
        yield read_document(key, text or "")
    for edits in connection.scalars(select(proposals.c.edits)):
        yield from (edit["after"] for edit in edits)


def remove_fingerprint(connection: Connection, pseudonym: str) -> int:
    """Retention keeps the first 64 bits of the hash that the pseudonym spells out."""
    fingerprint = int.from_bytes(bytes.fromhex(pseudonym.partition(":")[2])[:8], signed=True)
    return len(_remove(connection, pruned_users, fingerprint=fingerprint))


def remove_of_unit(connection: Connection, unit_id: str, names: Collection[str]) -> int:
    """Its exposures in these experiments. Health's counters stay, as they tell nobody apart."""
    writer_lock.take(connection)  # Waits for writers that asked before the erasure was recorded.
    rows = (row for row in of_id(connection, unit_id) if row.unit_id == unit_id)
    removed = Counter((row.experiment, row.phase) for row in rows if row.experiment in names)
    for table in (exposures, replaced):
        own = table.delete().filter_by(unit_id=unit_id)
        connection.execute(own.where(table.c.experiment.in_(names)))
    for (experiment, phase), count in removed.items():
        erased = counts.phases.c.erased_exposures + count
        counters = counts.phases.update().filter_by(experiment=experiment, phase=phase)
        connection.execute(counters.values(erased_exposures=erased))
    data_changes.note_phases(connection, removed)
    figures.blank_segment(connection, unit_id)
    return removed.total()


def remove_exposures(connection: Connection, user_id: str, names: Collection[str]) -> int:
    """Also their mismatches. `names` are the experiments in which the user is the unit.

    An exposure of another unit, such as the user's account, stays for its other users, and loses
    what it says of this one.
    """
    count = remove_of_unit(connection, user_id, names)
    kept = [row for row in of_id(connection, user_id) if row.user_id == user_id]
    data_changes.note_phases(connection, [(row.experiment, row.phase) for row in kept])
    for table in (exposures, replaced):
        unit, user = table.c["unit_id", "user_id"]
        for indexed in (user != unit, unit == user_id):
            through_unit = table.update().where(user == user_id, indexed)
            connection.execute(through_unit.values(user_id=None, segments=None))
    _remove(connection, counts.mismatched_users, user_id=user_id)
    _remove(connection, counts.examples, user_id=user_id)
    _remove(connection, refusal_examples, user_id=user_id)
    spools.blank_lines_of(connection, user_id)
    return count + len(kept)


def blank_refusals(connection: Connection, user_id: str, pseudonym: str) -> int:
    own = refusals.update().filter_by(user_id=user_id)
    return connection.execute(own.values(user_id=pseudonym, event="")).rowcount


def may_be_in_draw(connection: Connection, draw_id: str, user_id: str, spelling: str) -> bool:
    """`spelling` is the id as a manifest's JSON has it."""
    drawn = exists().where(draw_events.c.draw_id == draw_id, draw_events.c.user_id == user_id)
    named = draws.c.manifest.contains(spelling, autoescape=True)
    return bool(connection.scalar(select(or_(drawn, named)).where(draws.c.id == draw_id)))


def draw_owners(connection: Connection, draw_id: str) -> dict[str, list[str]]:
    """The user of each event, by group and in rank order."""
    query = select(draw_events.c.group_key, draw_events.c.user_id).filter_by(draw_id=draw_id)
    owners = defaultdict(list)
    for group, user_id in connection.execute(query.order_by(draw_events.c.position)):
        owners[group].append(user_id)
    return owners


def drawn_event_ids(connection: Connection, draw_id: str, user_id: str) -> list[str]:
    query = select(draw_events.c.event_id).filter_by(draw_id=draw_id, user_id=user_id)
    return list(connection.scalars(query))


def draw_title(connection: Connection, draw_id: str) -> str | None:
    title: str | None = connection.scalar(select(reviews.c.title).filter_by(draw_id=draw_id))
    return title


def remove_from_draw(
    connection: Connection, draw_id: str, user_id: str, manifest: str, items: int
) -> None:
    """The review's `items` that show the user go too, with their claims, verdicts and rulings."""
    gone = connection.execute(draw_events.delete().filter_by(draw_id=draw_id, user_id=user_id))
    draw = draws.update().filter_by(id=draw_id)
    connection.execute(draw.values(manifest=manifest, events=draws.c.events - gone.rowcount))
    review = reviews.update().filter_by(draw_id=draw_id)
    connection.execute(review.values(items=reviews.c["items"] - items))


def replace_manifest(connection: Connection, draw_id: str, manifest: str) -> None:
    connection.execute(draws.update().filter_by(id=draw_id).values(manifest=manifest))


def redact_reviews(connection: Connection, user_id: str, draw_id: str) -> None:
    """Of a draw that held the user."""
    for column in _REVIEW_PROSE:
        _redact(connection, column, user_id, column.table.c.draw_id == draw_id)


def redact_reasons(connection: Connection, user_id: str, change_ids: Collection[int]) -> None:
    """Of changes that were about the user."""
    _redact(connection, changes.c.reason, user_id, changes.c.id.in_(change_ids))


def redact_other_prose(connection: Connection, user_id: str) -> None:
    for column in _PROSE:
        _redact(connection, column, user_id, None)


def _redact(connection: Connection, column: Column[str], user_id: str, related: Any) -> None:
    table, within = column.table, true() if related is None else related
    [key] = table.primary_key
    query = select(key, column).where(within, column.contains(user_id, autoescape=True))
    for row, prose in connection.execute(query.order_by(key).with_for_update()).all():
        change = {column: redacted(prose, user_id, is_related=related is not None)}
        connection.execute(table.update().where(key == row).values(change))


def _words(prose: str) -> list[str]:
    spaced = [word.strip(".,:;!?\"'()<>[]#") for word in prose.split()]
    return spaced + re.findall(r"[\w-]+", prose)


def _remove(connection: Connection, table: Table, **user: object) -> list[tuple[str, int]]:
    phase = table.c["experiment", "phase"]
    # Naming every phase lets the primary key find the user.
    in_any = tuple_(*phase).in_(select(*counts.phases.c["experiment", "phase"]))
    rows = connection.execute(table.delete().where(in_any).filter_by(**user).returning(*phase))
    return [(experiment, number) for experiment, number in rows]
