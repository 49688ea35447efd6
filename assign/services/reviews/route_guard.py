"""Keeps the groups of open, blind draws from reviewers, and records which editors look.

Every page and endpoint that a reviewer may use runs inside `guarding`. One that has not been
declared to tell less is taken to tell everything, so leaving one out cannot leak a group.
"""

import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from assign.errors import Forbidden
from assign.services.access.roles import PERMITTED_ROLES, Permission
from assign.services.config.history import HistoryPage
from assign.services.fields import is_id
from assign.store.database import Database
from assign.store.reviews import reviews, seals
from assign.store.samples import draws

# The experiment of each open, blind draw.
Seals = Mapping[str, str]


class Tells(Enum):
    """The most that a route tells about the experiment or draw in its path, or else about all."""

    NOTHING = auto()
    """Or it leaves out the `withheld_experiments` itself."""
    RATES = auto()
    """One draw's report, which names no event or user."""
    DRAW = auto()
    """One draw's items, through the services of this package."""
    SETTINGS = auto()
    """Salts, overrides or totals. Editors need these to work, and are not named for them."""
    USERS = auto()
    """Users' groups, or figures by group."""
    EVENTS = auto()
    """Events too, which another experiment's draw may hold. This is the default."""


class Request(NamedTuple):
    actor: str
    role: str
    opened: str
    """The route, as the report will name it. It holds no user id."""
    tells: Tells
    experiment: str | None = None
    draw_id: str | None = None


class Withheld(Forbidden):
    code = "blind"

    def __init__(self, found: Seals) -> None:
        draw_id, experiment = min(found.items())
        super().__init__(
            f"this could tell the groups in a blind review of {experiment!r}, so reviewers cannot "
            f"open it until an editor closes or withdraws draw {draw_id}"
        )


def is_guarded(permission: Permission | None) -> bool:
    return permission is not None and any(map(is_kept_blind, PERMITTED_ROLES[permission]))


def is_kept_blind(role: str) -> bool:
    return role in PERMITTED_ROLES[Permission.READ] and role not in PERMITTED_ROLES[Permission.EDIT]


@contextmanager
def guarding(database: Database, request: Request) -> Iterator[Seals]:
    """Refuses a reviewer. An editor's look is committed before their answer can be sent."""
    found = _at_stake(database, request.tells, request.experiment, request.draw_id)
    if found and is_kept_blind(request.role):
        # Name what was asked about, before a draw that only might share its events.
        asked = {
            draw_id: experiment
            for draw_id, experiment in found.items()
            if draw_id == request.draw_id or experiment == request.experiment
        }
        raise Withheld(asked or found)
    yield found
    if found and request.tells is not Tells.SETTINGS:
        _record(database, request.actor, request.opened, found)


def sealed_experiments(database: Database) -> set[str]:
    return set(_sealed(database).values())


def withheld_experiments(database: Database, role: str) -> set[str]:
    """For a list of many experiments, which leaves these out."""
    return sealed_experiments(database) if is_kept_blind(role) else set()


def without_withheld(database: Database, role: str, history: HistoryPage) -> HistoryPage:
    withheld = withheld_experiments(database, role)
    kept = [c for c in history.changes if c.kind != "experiment" or c.key not in withheld]
    return history.model_copy(update={"changes": kept})


def shares_sealed_events(database: Database, draw_id: str) -> bool:
    """For a list of many draws' rates, which leaves such a draw's out."""
    return bool(_at_stake(database, Tells.RATES, None, draw_id))


def record_look(database: Database, actor: str, opened: str, experiments: Collection[str]) -> bool:
    """For a route that `guarding` cannot judge. True if one of them has an open, blind draw."""
    found = {draw_id: key for draw_id, key in _sealed(database).items() if key in experiments}
    _record(database, actor, opened, found)
    return bool(found)


def _sealed(database: Database) -> Seals:
    with database.read() as connection:
        return seals.sealed(connection)


def _record(database: Database, actor: str, opened: str, found: Seals) -> None:
    with database.read() as connection:
        new = found.keys() - seals.looked_at(connection, list(found), actor=actor, opened=opened)
    if new:
        with database.write(incidental=True) as connection:
            seals.add_looks(connection, new, actor=actor, opened=opened, time=datetime.now(UTC))


def _at_stake(
    database: Database, tells: Tells, experiment: str | None, draw_id: str | None
) -> Seals:
    """The draws whose groups a request about that experiment or draw could tell."""
    found = {} if tells is Tells.NOTHING else _sealed(database)
    is_of_one_draw = tells in (Tells.RATES, Tells.DRAW)
    if not found or (is_of_one_draw and draw_id in found):
        return {}
    if draw_id is not None:
        with database.read() as connection:
            draw = reviews.draw(connection, draw_id) if is_id(draw_id) else None
        if draw is None:
            return {}
        experiment = draw["experiment"]
    if experiment is None:
        return found
    shows_events = is_of_one_draw or tells is Tells.EVENTS
    found = {
        sealed: own
        for sealed, own in found.items()
        if own == experiment or (shows_events and _has_shared_events(database, sealed))
    }
    if found and draw_id and is_of_one_draw:
        # With their own verdicts, a reviewer could work back from rates to the events behind them.
        by_user = tells is Tells.DRAW
        with database.read() as connection:
            sharing = seals.sharing(connection, draw_id, list(found), by_user=by_user)
        return {sealed: found[sealed] for sealed in sharing}
    return found


@lru_cache(maxsize=4_096)
def _has_shared_events(database: Database, draw_id: str) -> bool:
    """An event that names no experiment can be in the samples of any. A draw never gains one."""
    with database.read() as connection:
        rows = draws.events(connection, draw_id)
    return any("experiment" not in json.loads(row.event) for row in rows)
