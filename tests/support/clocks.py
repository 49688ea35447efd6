"""The store's clock, for tests that need minutes to pass."""

from datetime import UTC, datetime, timedelta

from assign.store.config import records


class StoreClock:
    """Stands still until it is set. It begins at a noon long past, so no event is refused."""

    START = datetime(2024, 5, 6, 12, tzinfo=UTC)

    def __init__(self, monkeypatch):
        self.seconds = 0
        monkeypatch.setattr(
            records, "clock", lambda _: self.START + timedelta(seconds=self.seconds)
        )

    def at(self, seconds):
        return (self.START + timedelta(seconds=seconds)).isoformat()

    def let_go(self, worker, after=2_000):
        self.seconds += after
        worker.holder.let_go()
        worker.holder.sweep()
