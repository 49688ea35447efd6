"""Two weeks of visitors to a made-up shop, as its services would report them."""

import math
import random
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, NamedTuple

from assign.audit.events.event import DAY_SECONDS, time_text
from assign.cli.demo.experiments import HEALTHY, SRM, TO_REVIEW, WRONG_SALT, Revisions
from assign.cli.demo.tickets import support_chat
from assign.engine import Reason, compile_experiment
from assign.services.config.records import Experiment
from assign.services.config.transaction import new_salt

DAYS = 14
VISITORS_PER_DAY = 650
WEB, ANDROID = "web-shop", "android-app"
_COUNTRIES = {"US": 46, "GB": 16, "DE": 15, "CA": 9, "FR": 8, "JP": 6}
_SEARCHES = ["warm jacket", "lamp for reading", "gift under 30", "kettle", "bag for a laptop"]


class Visit(NamedTuple):
    user_id: str
    time: float
    country: str
    sender: str


class _Decider:
    """Decides as a client did at the time. One with a `salt` has its own, outdated copy."""

    def __init__(self, revisions: list[Experiment], salt: str | None = None) -> None:
        self._times = [revision.updated_at.timestamp() for revision in revisions]
        self._decide = [
            compile_experiment({**revision.definition(), "salt": salt or revision.salt}, 0).decide
            for revision in revisions
        ]

    def group(self, visit: Visit) -> str | None:
        index = bisect_right(self._times, visit.time) - 1
        if index < 0:
            return None
        decision = self._decide[index](visit.user_id, {"country": visit.country}, visit.time)
        return decision.group if decision.reason == Reason.ASSIGNED else None


class Traffic:
    """`exposures` and `events` are by the name of the sender's token."""

    def __init__(self, revisions: Revisions, now: datetime) -> None:
        self.exposures: defaultdict[str, list[dict[str, Any]]] = defaultdict(list)
        self.events: defaultdict[str, list[dict[str, Any]]] = defaultdict(list)
        self._rng = random.Random(1)
        self._now = now.timestamp()
        self._deciders = {key: _Decider(each) for key, each in revisions.items()}
        self._outdated = _Decider(revisions[WRONG_SALT], new_salt())
        for visit in self._visits():
            self._visit(visit)

    def _visits(self) -> Iterator[Visit]:
        rng = self._rng
        for number in range(2 * DAYS * VISITORS_PER_DAY):
            time = self._now - rng.random() * DAYS * DAY_SECONDS
            moment = datetime.fromtimestamp(time, UTC)
            # Busiest in the evening, and quieter at weekends.
            busy = 0.55 + 0.4 * math.cos((moment.hour - 19) * math.tau / 24)
            if rng.random() < busy * (0.7 if moment.weekday() > 4 else 1):
                country = rng.choices(list(_COUNTRIES), list(_COUNTRIES.values()))[0]
                sender = ANDROID if rng.random() < 0.2 else WEB
                yield Visit(f"user-{10_000 + number}", round(time), country, sender)

    def _visit(self, visit: Visit) -> None:
        chance = self._rng.random
        if chance() < 0.4:
            self._expose("free-shipping", visit)
        if chance() < 0.4:
            self._check_out(visit)
        if chance() < 0.85:
            self._search(visit)
        if chance() < 0.4:
            self._onboard(visit)
        if chance() < 0.08 and (group := self._expose(TO_REVIEW, visit)):
            mix = (70, 26, 4) if group == "control" else (76, 8, 16)
            self._track(TO_REVIEW, group, visit, "chat_ended", payload=support_chat(self._rng, mix))

    def _check_out(self, visit: Visit) -> None:
        rng, group = self._rng, self._expose(HEALTHY, visit)
        if group is None:
            return
        is_new = group == "treatment"
        self._track(HEALTHY, group, visit, "checkout_started")
        if rng.random() > 0.8:
            return
        self._track(HEALTHY, group, self._later(visit, 20, 200), "address_entered")
        if rng.random() > (0.8 if is_new else 0.72):
            return
        price = round(rng.lognormvariate(4.0 if is_new else 3.95, 0.6), 2)
        # The new page's fault, which the finished review finds: it can add shipping twice.
        shipping = 9.8 if rng.random() < (0.3 if is_new else 0.01) else 4.9
        discount = round(price / 10, 2) if rng.random() < 0.3 else 0.0
        applied = 0.0 if rng.random() < 0.15 else discount
        total = round(price - applied + shipping, 2)
        order = {"goods": price, "coupon": discount, "discount": applied, "shipping": shipping}
        self._track(HEALTHY, group, self._later(visit, 220, 600), "purchase", total, order)
        if rng.random() < 0.04:
            self._track(HEALTHY, group, self._later(visit, 86_400, 400_000), "refund", -total)

    def _search(self, visit: Visit) -> None:
        # For the last nine days the new ranker has timed out for some, before logging them.
        is_lost = visit.time > self._now - 9 * DAY_SECONDS and self._rng.random() < 0.3
        if is_lost and self._deciders[SRM].group(visit) == "treatment":
            return
        if (group := self._expose(SRM, visit)) and self._rng.random() < 0.15:
            wait = round(self._rng.lognormvariate(5.3 if group == "treatment" else 4.7, 0.35))
            self._track(
                SRM, group, visit, "search_ms", wait, {"query": self._rng.choice(_SEARCHES)}
            )

    def _onboard(self, visit: Visit) -> None:
        visits = [visit]
        if visit.sender == WEB and self._rng.random() < 0.05:
            visits.append(self._later(visit, 3_600, 200_000)._replace(sender=ANDROID))
        for each in visits:
            group = self._expose(WRONG_SALT, each)
            if group and self._rng.random() < 0.2:
                self._track(WRONG_SALT, group, self._later(each, 30, 400), "profile_completed")

    def _later(self, visit: Visit, least: int, most: int) -> Visit:
        return visit._replace(time=visit.time + self._rng.randint(least, most))

    def _expose(self, key: str, visit: Visit) -> str | None:
        is_outdated = key == WRONG_SALT and visit.sender == ANDROID
        group = (self._outdated if is_outdated else self._deciders[key]).group(visit)
        if group and visit.time < self._now:
            self.exposures[visit.sender].append(_record(key, group, visit))
        return group

    def _track(
        self,
        key: str,
        group: str,
        visit: Visit,
        name: str,
        value: float | None = None,
        payload: object = None,
    ) -> None:
        if visit.time < self._now:
            event = {
                "id": f"demo-{self._rng.getrandbits(40):010x}",
                "name": name,
                "value": value,
                "attributes": {"country": visit.country, "app": visit.sender, "generated": True},
                "payload": payload,
            }
            self.events[visit.sender].append(_record(key, group, visit) | event)


def _record(key: str, group: str, visit: Visit) -> dict[str, Any]:
    time = time_text(visit.time)
    return {"experiment": key, "group": group, "user_id": visit.user_id, "time": time}
