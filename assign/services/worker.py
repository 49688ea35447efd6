"""What one server process holds while it runs."""

from assign.services.installation import connect
from assign.services.snapshots import LiveConfig
from assign.settings import Settings


class Worker:
    """Build it after any fork, on a store that is already migrated."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.database = connect(settings)
        self.config = LiveConfig(self.database)

    def start(self) -> None:
        self.config.start()

    def stop(self) -> None:
        self.config.stop()
        self.database.close()
