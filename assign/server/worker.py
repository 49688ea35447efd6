"""What one server process holds while it runs."""

from assign.server.counters import Counters
from assign.server.readiness import ReadinessMonitor
from assign.services.access.staff_tokens import lapsing_task
from assign.services.config.snapshots import LiveConfig
from assign.services.data.retention import Pruner
from assign.services.health.backlog import Backlog
from assign.services.health.browser_senders import BrowserTally
from assign.services.health.clients import ClientRegister
from assign.services.ingest.filing import Filing
from assign.services.ingest.holding import Holder
from assign.services.ingest.spool import ExposureSpool
from assign.services.ingest.timelines import Timelines
from assign.services.installation import connect
from assign.services.periodic import PeriodicTask
from assign.services.results.keeper import ResultsKeeper
from assign.services.reviews.standing import freezing_task
from assign.settings import Settings


class Worker:
    """Build it after any fork, on a store that is already migrated."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.database = connect(settings)
        self.config = LiveConfig(self.database)
        self.timelines = Timelines(self.database)
        self.filing = Filing(self.database, self.config, self.timelines)
        self.holder = Holder(self.database, self.config, self.filing, settings.hold_events_seconds)
        self.exposures = ExposureSpool(self.database, self.config, settings.data_dir)
        self.clients = ClientRegister(self.database, self.config)
        self.browser_tally = BrowserTally(self.database)
        self.pruner = Pruner(self.database, settings)
        self.standing_reviews = freezing_task(self.database, self.catch_up)
        self.results = ResultsKeeper(self.database, self.config, settings)
        self._alert_tasks: list[PeriodicTask] = []
        self.token_lapses = lapsing_task(self.database, settings)
        self.counters = Counters()
        self.readiness = ReadinessMonitor(self.counters, self.database, self.config, self.exposures)
        self.backlog = Backlog(
            self.database, self.exposures, settings.data_dir, self.readiness.is_any_in_memory
        )

    def start(self) -> None:
        """If it raises `Unavailable`, nothing has started, and it may be called again."""
        from assign.services.alerts.watching import alert_tasks  # It imports this module.

        self.database.limit_waits()
        self.config.start(self.settings.data_dir)
        self.readiness.start()
        self.exposures.start()
        self.backlog.start()
        self.holder.start()
        self.clients.start()
        self.browser_tally.saver.start()
        self.pruner.start()
        if self.settings.oidc_issuer:
            self.token_lapses.start()
        self.standing_reviews.start()
        self.results.start()
        self._alert_tasks = alert_tasks(self)
        for task in self._alert_tasks:
            task.start()

    def catch_up(self, seconds: float = 5) -> None:
        """Before reading a sample: stores the exposures just answered, and files what is due."""
        self.backlog.catch_up(seconds)
        self.holder.catch_up(seconds)

    def stop(self) -> None:
        self.readiness.stop()
        for task in self._alert_tasks:
            task.stop(timeout=0.5)
        self.results.stop()
        self.standing_reviews.stop()
        self.token_lapses.stop()
        self.pruner.stop()
        self.browser_tally.saver.stop()
        self.clients.stop()
        self.holder.stop()
        self.exposures.stop()
        self.backlog.stop()
        self.config.stop()
        self.database.close()
        self.counters.leave()
