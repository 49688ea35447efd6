"""Counts and logs every record that will not reach the server."""

import threading
from collections import Counter
from typing import NamedTuple

from assign.sdk.encoding import Kind
from assign.sdk.throttled_log import Notices

MAX_EXPERIMENTS = 1_000


class Dropped(NamedTuple):
    exposures: int
    events: int


class Drops:
    def __init__(self) -> None:
        self._by_experiment: dict[Kind, Counter[str]] = {
            "exposures": Counter(),
            "events": Counter(),
        }
        self._totals: Counter[Kind] = Counter()
        self._notices = Notices()
        self._lock = threading.RLock()

    @property
    def totals(self) -> Dropped:
        return Dropped(self._totals["exposures"], self._totals["events"])

    def by_experiment(self, kind: Kind) -> dict[str, int]:
        return dict(self._by_experiment[kind])

    def add(self, kind: Kind, experiments: list[str], cause: str, detail: object = "") -> None:
        """One entry of `experiments` for each record, which is "" where it named none."""
        counts = self._by_experiment[kind]
        with self._lock:
            self._totals[kind] += len(experiments)
            for key in experiments:
                if key in counts or len(counts) < MAX_EXPERIMENTS:
                    counts[key] += 1
        message = "Dropped %s: %d now, %d in all, because %s%s"
        self._notices.warn(
            (kind, cause), message, kind, len(experiments), self._totals[kind], cause, detail
        )
