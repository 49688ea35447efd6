"""Work that a server process repeats in the background. `server/background.py` lists all of it."""

import threading
from collections.abc import Callable, Iterable
from typing import TypeVar

import structlog

T = TypeVar("T")

log = structlog.get_logger()


def for_each(items: Iterable[T], work: Callable[[T], object]) -> None:
    """One that fails holds up no other. The first error is raised at the end."""
    failures = []
    for item in items:
        try:
            work(item)
        except Exception as error:
            failures.append(error)
    if failures:
        raise failures[0]


class PeriodicTask:
    """Runs `work` in a thread of its own, with a pause of `seconds` between two runs.

    An error never ends the task. The first of a series is logged as `NAME_failed`, and the next
    success as `NAME_recovered`.

    Every worker of every replica runs the task. For work that only one of them may do, give
    `claim`: a write to the store that returns true to the one whose turn it is. That one tries
    until its work succeeds.
    """

    def __init__(
        self,
        name: str,
        seconds: float,
        work: Callable[[], object],
        *,
        claim: Callable[[], bool] = lambda: True,
        at_start: bool = False,
        at_stop: bool = False,
        stop_seconds: float = 2,
    ) -> None:
        self.is_failing = False
        self.stopping = threading.Event()
        self._name = name
        self._work = work
        self._claim = claim
        self._stop_seconds = stop_seconds
        self._has_turn = False
        self._running = threading.Lock()
        self._thread = threading.Thread(
            target=self._repeat, args=(seconds, at_start, at_stop), name=name, daemon=True
        )

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Waits for the last run, but only `stop_seconds`, as the database may not answer."""
        self.stopping.set()
        if self._thread.is_alive():
            self._thread.join(self._stop_seconds)

    def run(self) -> None:
        """Once, in the caller's thread, after any run that is under way."""
        with self._running:
            try:
                self._has_turn = self._claim() or self._has_turn
                if self._has_turn:
                    self._work()
            except Exception as error:
                if not self.is_failing:
                    log.error(f"{self._name}_failed", error=str(error))
                self.is_failing = True
            else:
                if self.is_failing:
                    log.info(f"{self._name}_recovered")
                self.is_failing = self._has_turn = False

    def _repeat(self, seconds: float, at_start: bool, at_stop: bool) -> None:
        if at_start:
            self.run()
        while not self.stopping.wait(seconds):
            self.run()
        if at_stop:
            self.run()
