"""The mixed traffic, and the ledger of all that was acknowledged."""

import itertools
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, field

from benchmarks.soak import visits
from benchmarks.soak.callers import Caller, deliver
from benchmarks.soak.oracle import UNIT, group_of
from tests.support.events import GROUPS, backfill, draw, moment, samplers, send

EDITED, REPORTED, COUNTED, ITEMISED, REVIEWED = (
    "edited",  # decided over HTTP while it keeps changing
    "reported",  # takes the exposures that clients report
    "counted",  # takes most events
    "itemised",  # takes one event of each batch, and its sampler keeps them all
    "reviewed",
)
SAMPLE_SIZE = 50
ITEMISED_SIZE = 10_000
COUNTRIES = ("US", "DE", "FR")


@dataclass
class Ledger:
    draw_id: str
    experiments: dict
    revisions: list = field(default_factory=list)
    """Of the edited experiment: the reason given, and the experiment as it was saved."""
    decisions: list = field(default_factory=list)
    """The question and the answer."""
    users_in_doubt: set = field(default_factory=set)
    exposures: list = field(default_factory=list)
    events: list = field(default_factory=list)
    verdicts: dict = field(default_factory=dict)
    attempts: list = field(default_factory=list)
    unsent: list = field(default_factory=list)
    """Parts of visits, each with the time at which it is due."""
    spans: dict = field(default_factory=dict)
    """For a visit, or one of its events: when it was first sent, and last acknowledged."""
    rows_read: list = field(default_factory=list)
    """From the export of exposures, up to `cursor`."""
    cursor: str = "0"


def prepare(server, items_to_review):
    usual, orders = samplers(SAMPLE_SIZE), _samplers_of(visits.ORDER, SAMPLE_SIZE)
    repeats = [
        _samplers_of(visits.RESENT, 5)[0],
        _samplers_of(visits.RELOADED, 5)[0],
        # It reveals every repeat, so the small sampler's figures must come out exact.
        _samplers_of(visits.RELOADED, ITEMISED_SIZE)[0] | {"key": "every-reloaded"},
    ]
    settings = {
        EDITED: {"samplers": [*usual, orders[0]]},
        REPORTED: {"samplers": usual},
        COUNTED: {"samplers": usual},
        ITEMISED: {"samplers": samplers(ITEMISED_SIZE)[:1]},
        REVIEWED: {"samplers": samplers(items_to_review)[:1]},
        visits.BY_USER: {"samplers": orders + repeats},
        visits.BY_DEVICE: {"samplers": orders, "unit": UNIT},
    }
    experiments = {
        key: server.create(key=key, reason="created", **own) for key, own in settings.items()
    }
    send(server.admin, backfill(REVIEWED, items_to_review))
    ledger = Ledger(draw(server, REVIEWED)["id"], experiments)
    ledger.revisions.append(("created", experiments[EDITED]))
    return ledger


def _samplers_of(name, size):
    return [s | {"key": f"{s['kind']}-{name}", "event_names": [name]} for s in samplers(size)]


@contextmanager
def flowing(replicas, ledger, volume, timeout):
    """On leaving, every request that is under way has been acknowledged."""
    stopping, tokens = threading.Event(), {}
    for role in ("service", "reviewer", "editor"):
        tokens[role] = replicas[0].token(role)
    for replica in replicas:
        replica.settle()
    senders = [
        *[(_decide, "service", 0.02 / volume)] * 3,
        *[(_send_events, "service", 0.25 / volume)] * 2,
        (_report_exposures, "service", 0.25 / volume),
        (_review, "reviewer", 0.4),
        (_edit, "editor", 1),
        (visits.visit, "service", 0.125),
        (visits.read_exposures, "editor", 1),
    ]

    def keep_sending(number):
        step, role, pause = senders[number]
        generator = random.Random(number)
        # An export may rightly wait for longer than a caller does.
        attempts = [] if step is visits.read_exposures else ledger.attempts
        with closing(Caller(replicas, tokens[role], attempts, timeout)) as call:
            for turn in itertools.count():
                began = time.monotonic()
                step(call, ledger, generator, f"{number}-{turn}")
                if stopping.wait(pause - (time.monotonic() - began)):
                    return

    with ThreadPoolExecutor(len(senders)) as pool:
        results = pool.map(keep_sending, range(len(senders)))
        try:
            yield
        finally:
            stopping.set()
        list(results)
    with closing(Caller(replicas, tokens["service"], ledger.attempts, timeout)) as call:
        visits.visit_with_fast_clock(call, ledger, random.Random(0))


def _decide(call, ledger, generator, name):
    """Each user comes once, so no later exposure can cover for a lost one."""
    attributes = {"country": generator.choice(COUNTRIES)}
    question = {"experiment": EDITED, "user_id": f"user-{name}", "attributes": attributes}
    answer = call("POST", "/v1/assign", question).json()
    if call.was_in_doubt:
        ledger.users_in_doubt.add(question["user_id"])
    ledger.decisions.append((question, answer))


def _send_events(call, ledger, generator, name):
    """Some carry the group that a decision gave, and the rest are left to config or exposure."""
    addresses = [{"experiment": ITEMISED, "group": GROUPS[0]}, *[{"experiment": COUNTED}] * 60]
    for question, answer in ledger.decisions[-20:]:
        served = {name: answer[name] for name in ("group", "config_version")}
        addresses.append(question | served if answer["group"] else question)
        addresses.append(question)
    addresses += [{"user_id": q["user_id"], "name": visits.ORDER} for q, _ in ledger.decisions[-5:]]
    events = [
        {
            "id": f"event-{name}-{n}",
            "user_id": f"buyer-{generator.randrange(20_000)}",
            "time": moment(),
            "value": round(generator.lognormvariate(3, 1), 2) + 0.01,
        }
        | address
        for n, address in enumerate(addresses)
    ]
    deliver(call, generator, "events", events)
    ledger.events += events


def _report_exposures(call, ledger, generator, name):
    exposures = [
        {
            "experiment": REPORTED,
            "user_id": (user := f"user-{name}-{n}"),
            "group": group_of(ledger.experiments[REPORTED], user),
            "time": moment(),
        }
        for n in range(40)
    ]
    deliver(call, generator, "exposures", exposures)
    ledger.exposures += exposures


def _review(call, ledger, generator, name):
    path = f"/v1/draws/{ledger.draw_id}"
    if item := call("POST", f"{path}/claim").json()["item"]:
        assert item["id"] not in ledger.verdicts, "an item with a verdict was handed out again"
        verdict = {"verdict": generator.choice(["OK", None]), "note": name}
        call("PUT", f"{path}/items/{item['id']}/verdict", verdict)
        ledger.verdicts[item["id"]] = verdict


def _edit(call, ledger, generator, name):
    path, (_, last) = f"/v1/experiments/{EDITED}", ledger.revisions[-1]
    change, wanted = {"revision": last["revision"], "reason": name}, {}
    if generator.random() < 0.05:
        call("POST", f"{path}/restart", change, expect=(200, 409))
    else:
        countries = generator.sample(COUNTRIES, 2)
        wanted = {
            "name": name,
            "status": "paused" if generator.random() < 0.1 else "running",
            "traffic": generator.choice([30, 75.5, 100, 100]),
            "targeting": [{"attribute": "country", "op": "in", "value": countries}],
        }
        if generator.random() < 0.2:
            change["groups"] = [{"key": key, "weight": generator.randint(1, 4)} for key in GROUPS]
        # A 409 answers the retry of a change that had been committed.
        call("PATCH", path, change | wanted | {"confirm_moves": True}, expect=(200, 409))
    saved = call("GET", path).json()
    assert saved["revision"] == last["revision"] + 1, f"edit {name} was lost or doubled"
    assert saved | wanted == saved, f"edit {name} was saved wrongly"
    ledger.revisions.append((name, saved))
