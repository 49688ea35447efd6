"""Visitors who sign in, whose records arrive in any order and from wrong clocks; and a reader."""

import json
import time
from datetime import UTC, datetime

from benchmarks.soak.callers import deliver
from benchmarks.soak.oracle import UNIT, group_of

HOLD_SECONDS = 3
BY_USER, BY_DEVICE = "by-user", "by-device"
# A `resent` event comes again at once, and a `reloaded` one after its hold.
ORDER, RESENT, RELOADED = "order", "resent", "reloaded"

_PAST_THE_HOLD = HOLD_SECONDS + 6
_DELAYS = (0, 0, 0, 0.5, 1.5, _PAST_THE_HOLD)
# An event that is dated ahead prolongs the hold of all that follow it, so the worst comes last.
_CLOCK_ERRORS, _FAST_CLOCK = (0, 0, 0, 2, -90, -86_400), 240


def visit(call, ledger, generator, name):
    """Plans one visit, and sends what is due of all visits."""
    parts = _parts(ledger, generator, name, generator.choice(_CLOCK_ERRORS))
    for kind, items, delays in parts:
        for delay in delays or [generator.choice(_DELAYS)]:
            ledger.unsent.append((time.monotonic() + delay, name, kind, items))
    now = time.monotonic()
    due = [part[1:] for part in ledger.unsent if part[0] <= now]
    ledger.unsent = [part for part in ledger.unsent if part[0] > now]
    _send(call, ledger, generator, due)


def visit_with_fast_clock(call, ledger, generator):
    parts = _parts(ledger, generator, "fast", _FAST_CLOCK)
    _send(call, ledger, generator, [("fast", kind, items) for kind, items, _ in parts])


def visit_of(id):
    """The visit that a user or a device belongs to."""
    return id.partition(":")[2]


def read_exposures(call, ledger, generator, name):
    """As a warehouse's job would."""
    reply = call("GET", f"/v1/exposures?format=jsonl&allow_behind=true&after={ledger.cursor}")
    ledger.rows_read += map(json.loads, reply.text.splitlines())
    ledger.cursor = reply.headers["Assign-Cursor"]


def _parts(ledger, generator, name, clock_error):
    """What travels together, each with its delays unless they are left to chance."""
    guest, member, phone, laptop = (f"{id}:{name}" for id in ("guest", "member", "phone", "laptop"))
    start, is_cut = int(time.time()) + clock_error - 7, generator.random() < 0.3

    def record(user, second, device):
        moment = datetime.fromtimestamp(start + (int(second) if is_cut else second), UTC)
        attributes = {"attributes": {UNIT: device}} if device else {}
        return {"user_id": user, "time": moment.isoformat()} | attributes

    def exposure(key, user, second, device=None):
        group = group_of(ledger.experiments[key], device or user)
        return record(user, second, device) | {"experiment": key, "group": group}

    def event(user, second, device=None, kind=ORDER):
        value = round(generator.lognormvariate(3, 1), 2) + 0.01
        id = f"{kind}-{second}-{user}"
        return record(user, second, device) | {"id": id, "name": kind, "value": value}

    def seen(second):
        return [exposure(BY_USER, guest, second), exposure(BY_DEVICE, guest, second, phone)]

    # Before the exposure, in its very second, and after it. Nobody exposes the stranger.
    browsing = [
        event(user, s) for user in (guest, f"stranger:{name}") for s in (0.5, 1.2, 2.5, 4.5)
    ]
    return [
        ("exposures", seen(1.7), None),
        ("exposures", seen(3.7), None),
        ("exposures", [exposure(BY_DEVICE, member, 6.1, laptop)], None),
        ("events", browsing, None),
        ("events", [event(member, 3.5, phone)], None),  # The guest signs in.
        ("events", [event(member, second) for second in (2.5, 4.5, 6.5)], None),
        ("events", [event(guest, 5.5, kind=RESENT)], (0, 0.5)),
        ("events", [event(guest, 5.5, kind=RELOADED)], (0, _PAST_THE_HOLD)),
    ]


def _send(call, ledger, generator, parts):
    for kind in generator.sample(["exposures", "events"], 2):
        own = [
            (name, item) for name, its_kind, items in parts if its_kind == kind for item in items
        ]
        if not own:
            continue
        began = time.monotonic()
        deliver(call, generator, kind, [item for _, item in own])
        for name, item in own:
            if kind == "exposures":
                ledger.exposures.append(item)
            elif item["id"] not in ledger.spans:
                ledger.events.append(item)
            for key in (name, item.get("id", name)):
                ledger.spans[key] = ledger.spans.get(key, [began])[0], time.monotonic()
