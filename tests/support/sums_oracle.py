"""Results' sums in plain Python, written from the docs and apart from the query.

Exposures and events are as they are sent, with times as datetimes.
"""

from collections import Counter, defaultdict
from datetime import timedelta

import numpy as np

from assign.engine.targeting import compile_targeting

FIELDS = ("y", "yy", "x", "xx", "yx", "d", "dd", "yd", "w", "ww", "yw", "xd", "xw", "dw")


def second(time):
    return time.replace(microsecond=0)


def own_unit(record, unit):
    found = record["user_id"] if unit == "user_id" else record.get("attributes", {}).get(unit)
    return None if found is None else str(found)


def events_by_unit(key, unit, exposures, events):
    seen = defaultdict(list)
    for record in [*exposures, *events]:
        if own := own_unit(record, unit):
            seen[record["user_id"]].append((record["time"], own))
    once = {}
    for event in sorted(events, key=lambda e: ("experiment" in e, e["time"], "group" in e)):
        if event.get("experiment", key) == key:
            once.setdefault((event["name"], event["id"]), event)
    found = defaultdict(list)
    for event in once.values():
        earlier = [each for each in seen[event["user_id"]] if second(each[0]) <= event["time"]]
        found[own_unit(event, unit) or max(earlier, default=(0, None))[1]].append(event)
    return found


def number(metric, events):
    meets = compile_targeting(metric.get("filters", []))
    matching = [
        event
        for event in events
        if event["name"] == metric["event"]
        and meets(event.get("attributes", {}) | {"value": event.get("value")})
    ]
    if metric["kind"] == "sum":
        return sum(event.get("value") or 0 for event in matching)
    return len(matching) if metric["kind"] == "count" else int(bool(matching))


def numbers(metric, units, events, is_open, until):
    """For each unit whose window has closed, its number after and before its exposure."""
    delay, window = metric.get("delay_seconds", 0), metric.get("window_seconds")
    found = {}
    for id, (group, first, met) in units.items():
        since = second(first["time"])
        start = since + timedelta(seconds=delay)
        end = start + timedelta(seconds=window or 0)
        if (delay or window) and end > until:
            continue
        own = [event for event in events[id] if event.get("group", group) == group]
        after = [e for e in own if start <= e["time"] and (not window or e["time"] < end)]
        before = [e for e in events[id] if met - timedelta(days=14) <= e["time"] < met]
        found[id] = number(metric, [e for e in after if is_open(e["time"])]), number(metric, before)
    cap = metric.get("cap_value", np.inf)
    if "cap_percentile" in metric:
        cap = np.percentile([y for y, _ in found.values() if y], metric["cap_percentile"])
    return {id: (min(y, cap), min(x, cap)) for id, (y, x) in found.items()}


def expected_sums(key, unit, segment, metrics, exposures, events, is_open, span):
    """By metric, group, day and segment value. Also how many units are left out, for each cause."""
    began, until = span
    by_unit = defaultdict(list)
    for exposure in sorted(exposures, key=lambda each: each["time"]):
        if exposure["experiment"] == key:
            by_unit[own_unit(exposure, unit)].append(exposure)
    units, left_out = {}, Counter()
    for id, every in by_unit.items():
        own = [each for each in every if began <= each["time"] < until]
        if len({each["group"] for each in own}) == 1:
            units[id] = own[0]["group"], own[0], second(every[0]["time"])
        elif own or every[-1]["time"] >= until:
            left_out["(several)" if own else "(late)"] += 1
    own = [exposure for each in by_unit.values() for exposure in each]
    events, sums = events_by_unit(key, unit, own, events), defaultdict(lambda: defaultdict(int))
    for name, metric in metrics.items():
        keys = [metric.get(part) for part in ("numerator", "denominator")]
        parts = [metrics[each] for each in keys] if metric["kind"] == "ratio" else [metric]
        found = [numbers(part, units, events, is_open, until) for part in parts]
        for id, (group, first, _) in units.items():
            day, value = int(first["time"].timestamp()) // 86_400, first["attributes"].get(segment)
            for cell in sums[name, group, day, ""], sums[name, group, 0, value or "(none)"]:
                if any(id not in part for part in found):
                    cell["open_windows"] += 1
                    continue
                own = dict(zip("yxdw", [n for part in found for n in part[id]], strict=False))
                cell["units"] += 1
                cell["nonzero"] += own["y"] != 0
                cell["largest"] = max(cell["largest"], abs(own["y"]))
                for field in FIELDS:
                    cell[field] += np.prod([own.get(letter, 0) for letter in field])
    return sums, left_out
