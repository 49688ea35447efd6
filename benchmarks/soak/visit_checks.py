"""Holds the events that name no experiment, and the reader's copy, against the store.

The store decides when an exposure or a link came past the hold. The oracle takes its word, but only
where the ledger shows that this much time can have passed.
"""

import json
import math
from collections import Counter, defaultdict
from datetime import datetime

from benchmarks.soak.oracle import UNIT, attributed, links_of, second_of
from benchmarks.soak.traffic import EDITED
from benchmarks.soak.visits import (
    BY_DEVICE,
    BY_USER,
    HOLD_SECONDS,
    ORDER,
    RELOADED,
    RESENT,
    visit_of,
)
from tests.support.events import GROUPS, draw, formula_ids, sample, sampled_ids


def check_visits_exposures(server, ledger):
    for key in (BY_USER, BY_DEVICE):
        earliest = {}
        for each in ledger.exposures:
            if each["experiment"] == key:
                unit = each.get("attributes", {}).get(UNIT, each["user_id"]), each["group"]
                time = datetime.fromisoformat(each["time"])
                earliest[unit] = min(time, earliest.get(unit, time))
        rows = exported(server, key)
        stored = Counter(
            ((r["unit_id"], r["group"]), datetime.fromisoformat(r["time"])) for r in rows
        )
        wanted = Counter(earliest.items())
        yield from (f"wrong exposure in {key}: {e}" for e in (stored - wanted) + (wanted - stored))
        if len({bool(row["counts_from"]) for row in rows}) < 2:
            yield f"{key} lacks exposures inside the hold, or past it"


def check_attribution(server, ledger):
    events = [event for event in ledger.events if "experiment" not in event]
    manifest = draw(server, BY_DEVICE, f"uniform-{ORDER}")
    late_links = {
        (user, device, time // 10**6): counts_from // 10**6
        for user, history in manifest["links"].items()
        for time, device, counts_from in history
        if counts_from
    }
    excuses = _excuses(ledger, events)
    for (user, *_), second in late_links.items():
        if second > excuses[visit_of(user)]:
            yield f"a link of {user} was taken for later than it came"
    links = links_of([*ledger.exposures, *events], late_links)
    for key in (BY_USER, BY_DEVICE, EDITED):
        experiment = ledger.revisions[-1][1] if key == EDITED else ledger.experiments[key]
        rows = exported(server, key)
        for row in rows:
            unit = row["unit_id"]
            if (
                row["counts_from"]
                and second_of(row["counts_from"]) > excuses[visit_of(unit) or unit]
            ):
                yield f"the exposure of {unit} to {key} was taken for later than it came"
        cells = attributed(experiment, events, rows, links)
        for sampler in filter(lambda each: each["event_names"], experiment["samplers"]):
            for phase in range(1, len(experiment["phases"]) + 1):
                found = sample(server, key, sampler["key"], phase=phase)
                for group in GROUPS:
                    own = [e for e in cells[phase, group] if e["name"] in sampler["event_names"]]
                    for problem in _compare_group(ledger, found, group, own):
                        yield f"{problem}, in {key}, {sampler['key']}, phase {phase}, {group}"


def check_cursor(server, ledger):
    """The rows that were read bit by bit, less those that others replace, are the whole export."""
    copy = {}
    for row in [*ledger.rows_read, *exported(server, after=ledger.cursor)]:
        if row["replaces"] and not copy.pop(row["replaces"], None):
            yield f"the export replaces a row that it never gave: {row}"
        if copy.setdefault(row["cursor"], row) is not row:
            yield f"the export repeated {row}"
    whole = {row["cursor"] for row in exported(server)}
    yield from (f"the export missed the row {cursor}" for cursor in whole - copy.keys())
    yield from (f"the export left a stale row: {copy[cursor]}" for cursor in copy.keys() - whole)
    if not any(row["replaces"] for row in ledger.rows_read):
        yield "the reader saw no row replaced"


def exported(server, key=None, after=0):
    path = f"/v1/experiments/{key}/exposures" if key else "/v1/exposures"
    reply = server.admin.get(path, params={"format": "jsonl", "after": after})
    return list(map(json.loads, reply.raise_for_status().text.splitlines()))


def _outlasted_hold(ledger, key):
    began, ended = ledger.spans[key]
    return ended - began > HOLD_SECONDS


def _excuses(ledger, events):
    """The latest second from which something of a visit, or of a decided user, may count."""
    latest = defaultdict(int)
    for event in events:
        name = visit_of(event["user_id"])
        # When a decision's exposure leaves the spool is not in the ledger.
        if not name or _outlasted_hold(ledger, name):
            key = name or event["user_id"]
            latest[key] = max(latest[key], second_of(event["time"]) + 1)
    return latest


def _compare_group(ledger, found, group, events):
    scope, figures = found["sampler"], found["groups"][group]
    if sampled_ids(found)[group] != formula_ids(
        found["seed"], scope["kind"], scope["size"], events
    ):
        yield "wrong attribution"
    [name], excess = scope["event_names"], figures["received"] - len(events)
    if name == RESENT and (late := sum(_outlasted_hold(ledger, e["id"]) for e in events)):
        # A fault held these repeats back, and a small sample may or may not reveal them.
        if not (figures["has_repeats"] or 0 <= excess <= late):
            yield f"miscounted repeats: {excess} too many, of which {late} came late"
    elif excess or not math.isclose(figures["total"], math.fsum(e["value"] for e in events)):
        yield f"miscounted: {figures['received']} for {len(events)}, worth {figures['total']}"
    elif figures["has_repeats"] and name != RELOADED:
        yield "an event was counted twice"
