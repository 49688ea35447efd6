"""How this server is doing: what each worker tells the others, and whether it should be used."""

import time
from typing import Literal

from assign.server.counters import Counters
from assign.services.config.snapshots import LiveConfig
from assign.services.ingest.spool import ExposureSpool
from assign.services.periodic import PeriodicTask
from assign.store.database import Database

PUBLISH_SECONDS = 0.25
STALE_SECONDS = 5

Problem = Literal["database", "config", "disk", "spool", "moved"]


class ReadinessMonitor:
    def __init__(
        self, counters: Counters, database: Database, config: LiveConfig, spool: ExposureSpool
    ) -> None:
        self._counters = counters
        self._database = database
        self._config = config
        self._spool = spool
        self._confirmed_at, self._version, self._held, self._dropped = map(
            counters.cell, ("config_confirmed_at", "config_version", "held_bytes", "dropped")
        )
        self._set_aside = counters.cell("set_aside")
        self._dropped_before = self._set_aside_before = 0
        self._prompt_since = time.monotonic()
        self._publisher = PeriodicTask("readiness", PUBLISH_SECONDS, self._publish)

    def start(self) -> None:
        self._publish()
        self._publisher.start()

    def stop(self) -> None:
        self._publisher.stop()

    def problems(self) -> list[Problem]:
        found: list[Problem] = []
        if self._config.age_seconds > STALE_SECONDS:
            # Just after an outage the config is still old, through no fault of this worker's.
            has_had_time = time.monotonic() - self._prompt_since > STALE_SECONDS
            found.append("config" if self._database.is_prompt and has_had_time else "database")
        elif not self._database.is_answering:
            found.append("database")
        if self._spool.is_disk_failing:
            found.append("disk")
        if self._spool.is_stuck:
            found.append("spool")
        if self._config.notice and self._config.notice.kind == "moved":
            found.append("moved")
        return found

    def should_step_aside(self, problems: list[Problem]) -> bool:
        """Only for a fault that other replicas need not share. A SQLite store has no others."""
        if "moved" in problems:
            return True
        # A stuck spool loses nothing, and its cause may lie in the database.
        return (
            bool(set(problems) - {"spool"})
            and "database" not in problems
            and not self._database.is_sqlite
        )

    def of_all_workers(self) -> tuple[int, float, float, float]:
        """Their number, the oldest config's age and version, and the exposure bytes in memory."""
        confirmed, versions, held = map(
            self._counters.of_living_workers, (self._confirmed_at, self._version, self._held)
        )
        # A zero is a worker that has not published yet.
        age = time.monotonic() - min(filter(None, confirmed))
        return len(confirmed), age, min(filter(None, versions), default=0), sum(held)

    def is_any_in_memory(self) -> bool:
        """Whether a worker holds exposures that the disk refused, which no other can see."""
        held = sum(self._counters.of_living_workers(self._held)) - self._counters.cells[self._held]
        return held > 0 or self._spool.held_bytes > 0

    @property
    def set_aside_lines(self) -> int:
        return int(sum(total for _, total in self._counters.totals("set_aside")))

    def _publish(self) -> None:
        cells, now, dropped = self._counters.cells, time.monotonic(), self._spool.dropped
        cells[self._confirmed_at] = now - self._config.age_seconds
        cells[self._version] = self._config.current.identity[1]
        cells[self._held] = self._spool.held_bytes
        cells[self._dropped] += dropped - self._dropped_before
        self._dropped_before = dropped
        set_aside = self._spool.set_aside
        cells[self._set_aside] += set_aside - self._set_aside_before
        self._set_aside_before = set_aside
        if not self._database.is_prompt:
            self._prompt_since = now
