"""Which experiments are stale. It is worked out when someone looks, from a few counters."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Literal

from assign.services.config.records import Experiment
from assign.services.fields import Model, Time
from assign.services.results.reading import read_states
from assign.store.config import history
from assign.store.database import Database
from assign.store.health import counts, stale_asks

NO_TRAFFIC_AFTER = timedelta(days=7)
STILL_ASKED_WITHIN = timedelta(days=1)

Staleness = Literal["decided", "no_traffic", "still_asked_for"]

ADVICE: dict[Staleness, str] = {
    "decided": "Its results have an answer. Stop it.",
    "no_traffic": f"No exposure for {NO_TRAFFIC_AFTER.days} days. Check its code, or stop it.",
    "still_asked_for": "It is over, and code still asks for it. Take that code out.",
}
_ANSWERS = ("ship", "harm", "no_effect")


class Upkeep(Model):
    key: str
    last_exposure_at: Time | None
    """Of any phase."""
    last_asked_at: Time | None
    """While it was stopped or archived, to within two minutes."""
    stale: Staleness | None
    advice: str
    """Empty unless it is stale."""


def read_upkeep(
    database: Database, experiments: Sequence[Experiment], now: datetime | None = None
) -> dict[str, Upkeep]:
    now = now or datetime.now(UTC)
    since = now - NO_TRAFFIC_AFTER
    running = [each for each in experiments if each.state in ("running", "ended")]
    with database.read() as connection:
        exposed = counts.last_exposures(connection, [each.key for each in experiments])
        asked = stale_asks.every(connection)
        quiet = {
            each.key
            for each in running
            if max(each.created_at, each.start_at or since, exposed.get(each.key, since)) <= since
        }
        quiet -= history.started_since(connection, quiet, since)
    states = read_states(database, running)

    def staleness(experiment: Experiment) -> Staleness | None:
        key = experiment.key
        if key in states and states[key].outcome in _ANSWERS:
            return "decided"
        if experiment.status in ("stopped", "archived") and key in asked:
            return "still_asked_for" if now - asked[key] < STILL_ASKED_WITHIN else None
        return "no_traffic" if key in quiet else None

    return {
        each.key: Upkeep(
            key=each.key,
            last_exposure_at=exposed.get(each.key),
            last_asked_at=asked.get(each.key),
            stale=(stale := staleness(each)),
            advice=ADVICE[stale] if stale else "",
        )
        for each in experiments
    }
