"""Counts what comes from browser tokens, in memory first, as a decision may not wait to write."""

import threading
from collections import Counter, defaultdict
from datetime import UTC, datetime
from typing import Literal

from assign.services.access.tokens import Token
from assign.services.config.records import Experiment
from assign.services.fields import Model, Time
from assign.services.periodic import PeriodicTask
from assign.store.database import Database
from assign.store.health import browser_senders

SAVE_SECONDS = 1

Counted = Literal["exposures", "events", "outdated_exposures"]

_SENDER = ("experiment", "phase", "token_id", "token_name")


class BrowserSender(Model):
    token_id: str
    token_name: str
    exposures: int
    """Each report counts, so a user does on every visit."""
    events: int
    """They named this experiment, or none. A repeat counts once."""
    outdated_exposures: int
    """Left out, as the page showed a group that it had kept from an earlier phase."""
    last_at: Time


class BrowserTally:
    def __init__(self, database: Database) -> None:
        self.saver = PeriodicTask("browser_tally", SAVE_SECONDS, self._save, at_stop=True)
        self._database = database
        self._counting = threading.Lock()
        self._unsaved: dict[tuple[str, int, str, str], Counter[str]] = defaultdict(Counter)

    def add(self, experiment: Experiment, sender: Token, counted: Counted, count: int = 1) -> None:
        with self._counting:
            self._unsaved[experiment.key, experiment.phase, sender.id, sender.name][counted] += (
                count
            )

    def _save(self) -> None:
        with self._counting:
            taken = {key: counts.copy() for key, counts in self._unsaved.items()}
        if not taken:
            return
        rows = [
            dict(zip(_SENDER, key, strict=True), last_at=datetime.now(UTC))
            | {name: taken[key][name] for name in browser_senders.COUNTS}
            for key in sorted(taken)
        ]
        with self._database.write(incidental=True) as connection:
            browser_senders.add(connection, rows)
        with self._counting:
            for key, counts in taken.items():
                self._unsaved[key] -= counts
                if not self._unsaved[key]:
                    del self._unsaved[key]
