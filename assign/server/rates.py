"""How much each sender may still send. Use it from one thread."""

from collections import OrderedDict
from collections.abc import Hashable

BURST_SECONDS = 20
MAX_SENDERS = 50_000


class Allowances:
    """Each grows by `rate` a second, up to `BURST_SECONDS` of that."""

    def __init__(self, rate: int) -> None:
        self.rate = rate
        # When each will be full again, with the one that was used longest ago first.
        self._full_at: OrderedDict[Hashable, float] = OrderedDict()

    def covers(self, sender: Hashable, cost: int, now: float) -> bool:
        return self._after(sender, cost, now) <= now + BURST_SECONDS

    def spend(self, sender: Hashable, cost: int, now: float) -> None:
        self._full_at[sender] = self._after(sender, cost, now)
        self._full_at.move_to_end(sender)
        if len(self._full_at) > MAX_SENDERS:
            self._full_at.popitem(last=False)

    def _after(self, sender: Hashable, cost: int, now: float) -> float:
        return max(self._full_at.get(sender, now), now) + cost / self.rate
