"""Starts and stops all that a server process does in the background."""

from typing import Protocol

from assign.server.worker import Worker
from assign.services.access.staff_tokens import lapsing_task
from assign.services.alerts.watcher import alert_tasks
from assign.services.reviews.standing import freezing_task


class Task(Protocol):
    def start(self) -> None: ...

    def stop(self) -> None: ...


def _tasks(worker: Worker) -> list[Task]:
    """They start in this order, and stop in the reverse."""
    database, settings = worker.database, worker.settings
    return [
        worker.backlog,  # Its last report must follow the spool's last drain.
        worker.exposures,
        worker.holder,
        worker.clients,
        worker.browser_tally.saver,
        worker.pruner,
        *([lapsing_task(database, settings)] if settings.oidc_issuer else []),
        freezing_task(database, worker.catch_up),
        worker.results,
        *alert_tasks(worker),
        worker.readiness,
    ]


class Background:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._tasks: list[Task] = []

    def start(self) -> None:
        """If it raises `Unavailable`, nothing has started, and it may be called again."""
        worker = self._worker
        worker.database.limit_waits()
        worker.config.start(worker.settings.data_dir)
        self._tasks = _tasks(worker)
        for task in self._tasks:
            task.start()

    def stop(self) -> None:
        """Also closes the worker's database."""
        for task in reversed(self._tasks):
            task.stop()
        self._worker.config.stop()
        self._worker.database.close()
        self._worker.counters.leave()
