"""Logging from code that runs on every request, where one fault must not flood the log."""

import logging
import time
from collections.abc import Hashable

REPEAT_SECONDS = 60
MAX_TOPICS = 1_000

log = logging.getLogger("assign.sdk")


class Notices:
    """Each topic is logged at most once a minute."""

    def __init__(self) -> None:
        self._quiet_until: dict[Hashable, float] = {}

    def warn(self, topic: Hashable, message: str, *arguments: object) -> None:
        now = time.monotonic()
        if now < self._quiet_until.get(topic, now):
            return
        if len(self._quiet_until) >= MAX_TOPICS:
            self._quiet_until = {t: end for t, end in self._quiet_until.copy().items() if now < end}
        if len(self._quiet_until) < MAX_TOPICS:
            self._quiet_until[topic] = now + REPEAT_SECONDS
            log.warning(message, *arguments)

    def resolve(self, topic: Hashable) -> bool:
        """Whether there was a warning. The next one on this topic is logged at once."""
        return self._quiet_until.pop(topic, None) is not None
