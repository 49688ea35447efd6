"""What one server process holds while it runs."""

from assign.services.audit.spool import ExposureSpool
from assign.services.audit.timelines import Timelines
from assign.services.client_reports import ClientRegister
from assign.services.installation import connect
from assign.services.snapshots import LiveConfig
from assign.settings import Settings


class Worker:
    """Build it after any fork, on a store that is already migrated."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.database = connect(settings)
        self.config = LiveConfig(self.database)
        self.timelines = Timelines(self.database)
        self.exposures = ExposureSpool(self.database, self.config, settings.data_dir)
        self.clients = ClientRegister(self.database, self.config)

    def start(self) -> None:
        self.config.start(self.settings.data_dir)
        self.exposures.start()
        self.clients.start()

    def stop(self) -> None:
        self.clients.stop()
        self.exposures.stop()
        self.config.stop()
        self.database.close()
