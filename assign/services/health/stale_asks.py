"""Notes that code still asks for an experiment that is over. Such a decision is no exposure."""

from datetime import UTC, datetime, timedelta

from assign.engine.definition import Definition, is_over
from assign.store.database import Database
from assign.store.health import stale_asks

# However often an experiment is asked for, a process writes that down only this often.
SAVE_EVERY = timedelta(minutes=1)


class Asks:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._unsaved: set[str] = set()
        self._saved_at: dict[str, datetime] = {}

    def note(self, definition: Definition) -> None:
        if is_over(definition):
            self._unsaved.add(definition["key"])

    def save(self) -> None:
        now, keys = datetime.now(UTC), self._unsaved.copy()
        due = {key for key in keys if self._saved_at.get(key, now - SAVE_EVERY) <= now - SAVE_EVERY}
        if due:
            with self._database.write(incidental=True) as connection:
                stale_asks.put(connection, due, now)
            self._saved_at |= dict.fromkeys(due, now)
        self._unsaved -= keys
