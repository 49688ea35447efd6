"""Two weeks of visitors to a made-up shop, as its services would report them."""

import math
import random
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, NamedTuple

from assign.audit.events.event import DAY_SECONDS, time_text
from assign.cli.demo.experiments import (
    ENDED_DAYS_AGO,
    HARMFUL,
    HOLDOUT,
    SHIPPED,
    SRM,
    TO_REVIEW,
    UNDECIDED,
    WINNING,
    WRONG_SALT,
    Revisions,
)
from assign.cli.demo.tickets import support_chat
from assign.engine import Decision, Reason, compile_experiment
from assign.engine.exposures import HELD_OUT, INCLUDED
from assign.services.config.records import Experiment
from assign.services.config.transaction import new_salt

DAYS = 14
VISITORS_PER_DAY = 1_400
WEB, ANDROID = "web-shop", "android-app"
_COUNTRIES = {"US": 46, "GB": 16, "DE": 15, "CA": 9, "FR": 8, "JP": 6}
_SEARCHES = ["warm jacket", "lamp for reading", "gift under 30", "kettle", "bag for a laptop"]


class Visit(NamedTuple):
    user_id: str
    time: float
    country: str
    sender: str

    @property
    def attributes(self) -> dict[str, Any]:
        return {"country": self.country, "app": self.sender, "generated": True}


class _Decider:
    """Decides as a client did at the time. One with a `salt` has its own, outdated copy."""

    def __init__(self, revisions: list[Experiment], salt: str | None = None) -> None:
        self._times = [revision.updated_at.timestamp() for revision in revisions]
        self._decide = [
            compile_experiment({**revision.definition(), "salt": salt or revision.salt}, 0).decide
            for revision in revisions
        ]

    def decide(self, visit: Visit) -> Decision | None:
        index = bisect_right(self._times, visit.time) - 1
        if index < 0:
            return None
        return self._decide[index](visit.user_id, visit.attributes, visit.time)

    def group(self, visit: Visit) -> str | None:
        decision = self.decide(visit)
        return decision.group if decision and decision.reason == Reason.ASSIGNED else None


class Traffic:
    """`exposures` and `events` are by the name of the sender's token."""

    def __init__(self, revisions: Revisions, now: datetime) -> None:
        self.exposures: defaultdict[str, list[dict[str, Any]]] = defaultdict(list)
        self.events: defaultdict[str, list[dict[str, Any]]] = defaultdict(list)
        self._rng = random.Random(1)
        self._luck: dict[tuple[str, str | None], random.Random] = {}
        self._now = now.timestamp()
        self._deciders = {key: _Decider(each) for key, each in revisions.items()}
        self._outdated = _Decider(revisions[WRONG_SALT], new_salt())
        for visit in sorted(self._visits(), key=lambda visit: visit.time):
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
        # A visitor shops in one experiment, so that no effect spills into another's results.
        if (way := chance()) < 0.18:
            self._check_out(visit)
        elif way < 0.86:
            self._buy_again(visit)
        else:
            has_ended = visit.time >= self._now - ENDED_DAYS_AGO * DAY_SECONDS
            self._browse(UNDECIDED if has_ended else SHIPPED, visit)
        if chance() < 0.4:
            self._search(visit)
        if chance() < 0.15:
            self._onboard(visit)
        if chance() < 0.035 and (group := self._expose(TO_REVIEW, visit)):
            mix = (70, 26, 4) if group == "control" else (76, 8, 16)
            chat = support_chat(self._rng, mix)
            self._track(visit, "chat_ended", payload=chat, experiment=TO_REVIEW, group=group)

    def _shopper(self, key: str, visit: Visit) -> tuple[str | None, random.Random]:
        """Salts are new in each run. Each group has its own luck, so the results hardly vary."""
        group = self._expose(key, visit)
        if key in (HARMFUL, WINNING) and (decision := self._deciders[key].decide(visit)):
            side = HELD_OUT if decision.reason == Reason.HOLDOUT else INCLUDED
            self.exposures[visit.sender].append(_record(visit, holdout=HOLDOUT, group=side))
        if (key, group) not in self._luck:
            self._luck[key, group] = random.Random(f"{key} {group}")
        return group, self._luck[key, group]

    def _check_out(self, visit: Visit) -> None:
        group, rng = self._shopper(HARMFUL, visit)
        is_new = group == "treatment"
        self._track(visit, "checkout_started")
        if rng.random() > 0.8:
            return
        self._track(self._later(visit, 20, 200), "address_entered")
        if rng.random() < (0.78 if is_new else 0.72):
            # The new page's fault, which the finished review finds: it can add shipping twice.
            self._buy(visit, rng, shipping=9.8 if rng.random() < (0.3 if is_new else 0.01) else 4.9)

    def _buy_again(self, visit: Visit) -> None:
        group, rng = self._shopper(WINNING, visit)
        # Those who bought lately are likelier to buy again, which gives CUPED something to use.
        if is_regular := rng.random() < 0.2:
            self._buy(self._later(visit, -13 * DAY_SECONDS, -6 * DAY_SECONDS), rng)
        if rng.random() < (0.55 if is_regular else 0.12) * (1.19 if group == "carousel" else 1):
            self._buy(visit, rng)

    def _browse(self, key: str, visit: Visit) -> None:
        group, rng = self._shopper(key, visit)
        if group and rng.random() < (0.37 if group == "large" else 0.35):
            self._buy(visit, rng, scale=1.45 if group == "banner" else 1)

    def _buy(
        self, visit: Visit, rng: random.Random, shipping: float = 4.9, scale: float = 1
    ) -> None:
        price = round(scale * rng.lognormvariate(3.95, 0.6), 2)
        discount = round(price / 10, 2) if rng.random() < 0.3 else 0.0
        applied = 0.0 if rng.random() < 0.15 else discount
        total = round(price - applied + shipping, 2)
        order = {"goods": price, "coupon": discount, "discount": applied, "shipping": shipping}
        self._track(self._later(visit, 220, 600), "purchase", total, order)
        if rng.random() < (0.4 if shipping > 5 else 0.07):
            self._track(self._later(visit, 1_800, 86_400), "refund", -total)

    def _search(self, visit: Visit) -> None:
        # For the last nine days the new ranker has timed out for some, before logging them.
        is_lost = visit.time > self._now - 9 * DAY_SECONDS and self._rng.random() < 0.3
        if is_lost and self._deciders[SRM].group(visit) == "treatment":
            return
        if (group := self._expose(SRM, visit)) and self._rng.random() < 0.15:
            wait = round(self._rng.lognormvariate(5.3 if group == "treatment" else 4.7, 0.35))
            search = {"query": self._rng.choice(_SEARCHES)}
            self._track(visit, "search_ms", wait, search, experiment=SRM, group=group)

    def _onboard(self, visit: Visit) -> None:
        visits = [visit]
        if visit.sender == WEB and self._rng.random() < 0.05:
            visits.append(self._later(visit, 3_600, 200_000)._replace(sender=ANDROID))
        for each in visits:
            group = self._expose(WRONG_SALT, each)
            if group and self._rng.random() < 0.2:
                later = self._later(each, 30, 400)
                self._track(later, "profile_completed", experiment=WRONG_SALT, group=group)

    def _later(self, visit: Visit, least: int, most: int) -> Visit:
        return visit._replace(time=visit.time + self._rng.randint(least, most))

    def _expose(self, key: str, visit: Visit) -> str | None:
        is_outdated = key == WRONG_SALT and visit.sender == ANDROID
        group = (self._outdated if is_outdated else self._deciders[key]).group(visit)
        if group and visit.time < self._now:
            self.exposures[visit.sender].append(_record(visit, experiment=key, group=group))
        return group

    def _track(
        self,
        visit: Visit,
        name: str,
        value: float | None = None,
        payload: object = None,
        **routing: str,
    ) -> None:
        if visit.time < self._now:
            event = {
                "id": f"demo-{self._rng.getrandbits(40):010x}",
                "name": name,
                "value": value,
                "payload": payload,
            }
            self.events[visit.sender].append(_record(visit, **routing) | event)


def _record(visit: Visit, **routing: str) -> dict[str, Any]:
    time = time_text(visit.time)
    return {"user_id": visit.user_id, "time": time, "attributes": visit.attributes, **routing}
