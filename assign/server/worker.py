"""What one server process holds while it runs. `Background` sets it going."""

from assign.server.counters import Counters
from assign.server.readiness import ReadinessMonitor
from assign.services.config.snapshots import LiveConfig
from assign.services.data.retention import Pruner
from assign.services.health.backlog import Backlog
from assign.services.health.browser_senders import BrowserTally
from assign.services.health.clients import ClientRegister
from assign.services.ingest.filing import Filing
from assign.services.ingest.held_events import Holder
from assign.services.ingest.spool import ExposureSpool
from assign.services.ingest.timelines import Timelines
from assign.services.installation import connect
from assign.services.results.refresher import ResultsRefresher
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
        self.counters = Counters()
        self.readiness = ReadinessMonitor(self.counters, self.database, self.config, self.exposures)
        self.backlog = Backlog(
            self.database, self.exposures, settings.data_dir, self.readiness.is_any_in_memory
        )
        self.results = ResultsRefresher(self.database, self.config, settings, self.backlog)

    def catch_up(self, seconds: float = 5) -> None:
        """Before reading a sample: stores the exposures just answered, and files what is due."""
        self.backlog.catch_up(seconds)
        self.holder.catch_up(seconds)
