"""A change as lines that people can read: what, from and to."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from itertools import takewhile
from typing import Any, NamedTuple

from assign.engine.hashing import fingerprint
from assign.services.config.history import Difference
from assign.services.config.previews import EditPreview, Preview
from assign.services.config.settings.durations import duration_text
from assign.services.config.settings.ramp_plans import plan_text
from assign.services.json_input import same_json
from assign_admin.presenters import buckets, conditions, formats

_MAX_LENGTH = 400
_CONTEXT = 40
_LABELS = {"start_at": "Start", "end_at": "End", "conclusion": "Decision"}
# Said by the change's heading, or by another line.
_IMPLIED = {"key", "id", "email", "retired_samplers", "joined_at", "disabled_at", "revoked_at"}

Item = Mapping[str, Any]


class Line(NamedTuple):
    label: str
    before: str
    after: str


def readable(differences: Iterable[Difference]) -> list[Line]:
    return list(map(_shortened, in_full(differences)))


def in_full(differences: Iterable[Difference]) -> list[Line]:
    """For someone who must judge the change, from whom nothing may be cut."""
    lines = (line for d in differences for line in _lines_or_raw(d))
    return [line for line in lines if line.before != line.after]


def edit_lines(change: EditPreview) -> list[Line]:
    # A dry run's new salt is not the one that will be saved.
    unsaid = ("phases", "salt") if change.is_new else ()
    return in_full(each for each in change.differences if each.field not in unsaid)


def unchanged_lines(change: EditPreview) -> list[Line]:
    settings = change.unchanged_settings.items()
    return in_full(Difference(field=name, before=None, after=value) for name, value in settings)


def who_moves(preview: Preview) -> str:
    shares = {
        "enter": preview.percent_entering,
        "leave": preview.percent_leaving,
        "change group": preview.percent_moving,
        "keep their group": preview.percent_staying,
    }
    if any(shares.values()):
        told = ", ".join(f"{formats.percent(share, 2)} {what}" for what, share in shares.items())
        text = f"Of targeted users, {told}."
    else:
        text = "Nobody gets a group, before or after."
    if preview.needs_confirmation:
        text += " This starts a new phase."
    if preview.reaches_untargeted:
        text += " Everyone outside the targeting gets the winner too."
    if preview.not_counted and any(shares.values()):
        text += f" The figures leave out the change of {' and '.join(preview.not_counted)}."
    return text


def describe_sampler(sampler: Item) -> str:
    noun = "user" if sampler["kind"] == "users" else "event"
    parts = [sampler["kind"].capitalize(), f"{formats.count(sampler['size'], noun)} per group"]
    if seconds := sampler["half_life_seconds"]:
        parts.append(f"half-life {formats.count(seconds, 'second')}")
    if names := sampler["event_names"]:
        parts.append(f"only {', '.join(names)}")
    return " · ".join(parts)


def _lines_or_raw(difference: Difference) -> list[Line]:
    """A newer release may have given a field a shape that this one does not know."""
    field, before, after = difference.field, difference.before, difference.after
    try:
        return list(_lines(field, before, after))
    except (LookupError, TypeError, ValueError, AttributeError):
        return [_line(f"{field} (unreadable, shown as stored)", formats.json_text, before, after)]


def _lines(field: str, before: Any, after: Any) -> Iterator[Line]:
    if field == "groups":
        yield from _group_lines(before, after)
    elif field in ("targeting", "filters"):
        old, new = ([conditions.describe(c) for c in side or []] for side in (before, after))
        gone, come = [c for c in old if c not in new], [c for c in new if c not in old]
        yield Line(field.capitalize(), "\n".join(gone), "\n".join(come))
    elif field == "overrides":
        for user_id, *pair in _paired(before, after, "user_id"):
            yield _line(f"Override for {user_id}", _override, *pair)
    elif field == "metrics":
        for key, *pair in _paired(before, after, "key"):
            yield _line(f"Metric {key}", lambda metric: metric["role"], *pair)
    elif field in ("delay_seconds", "window_seconds"):
        yield _line(field.split("_")[0].capitalize(), duration_text, before or None, after or None)
    elif field == "ramp_plan":
        yield _line("Ramp plan", plan_text, before, after)
    elif field == "ramp_progress":
        yield _line("Ramp", lambda progress: progress["state"], before, after)
    elif field == "pause_on_harm":
        yield _line("On harm", lambda pauses: "pause" if pauses else "keep running", before, after)
    elif field == "events":
        yield Line("Alerts", *(", ".join(side or ["all"]) for side in (before, after)))
    elif field == "planned_units":
        yield _line("Planned size", formats.number, before, after)
    elif field in ("segments", "tags"):
        yield _line(field.capitalize(), ", ".join, before, after)
    elif field == "samplers":
        for key, *pair in _paired(before, after, "key"):
            yield _line(f"Sampler {key}", describe_sampler, *pair)
    elif field == "phases":
        if before:
            yield Line("Phase", str(before[-1]["number"]), str(after[-1]["number"]))
        yield _line("Salt fingerprint", lambda p: fingerprint(p[-1]["salt"]), before, after)
    elif field == "assigned_elsewhere":
        yield _line("Assigned", lambda is_so: "elsewhere" if is_so else "here", before, after)
    elif field == "public":
        yield _line("Browsers", lambda is_so: "public" if is_so else "private", before, after)
    elif field == "origins":
        yield _line("Origins", ", ".join, before, after)
    elif field == "salt":
        yield _line("Salt fingerprint", fingerprint, before, after)
    elif field == "layer_share":
        yield _line("Share of the layer", _layer_share, before, after)
    elif field == "holdout_share":
        yield _line("Held out", lambda share: _percent(share["traffic"]), before, after)
    elif field not in _IMPLIED:
        label = _LABELS.get(field, field.replace("_", " ").capitalize())
        show = _percent if field == "traffic" else _time if field.endswith("_at") else _plain
        yield _line(label, show, before, after)


def _group_lines(before: list[Item] | None, after: list[Item] | None) -> Iterator[Line]:
    for key, old, new in _paired(before, after, "key"):
        yield _line(f"Group {key}", lambda group: f"weight {group['weight']:,}", old, new)
        yield _line(f"Name of {key}", lambda group: group["name"], old, new)
        payloads = (group and group["payload"] for group in (old, new))
        yield from _json_lines(f"Payload of {key}", *payloads)
    old_order, new_order = ([group["key"] for group in side or []] for side in (before, after))
    if set(old_order) == set(new_order):
        yield Line("Order of groups", ", ".join(old_order), ", ".join(new_order))


def _json_lines(label: str, before: Any, after: Any) -> Iterator[Line]:
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            inner = f"{label} › {key}"
            if key in before and key in after:
                yield from _json_lines(inner, before[key], after[key])
            else:
                sides = (formats.json_text(s[key]) if key in s else "" for s in (before, after))
                yield Line(inner, *sides)
    elif not same_json(before, after):
        yield _line(label, formats.json_text, before, after)


def _paired(before: Any, after: Any, by: str) -> Iterator[tuple[str, Item | None, Item | None]]:
    old, new = ({item[by]: item for item in side or []} for side in (before, after))
    return ((key, old.get(key), new.get(key)) for key in old | new)


def _line(label: str, show: Callable[[Any], str], before: Any, after: Any) -> Line:
    return Line(label, *("" if side is None else show(side) for side in (before, after)))


def _shortened(line: Line) -> Line:
    """Long text is cut to where it starts to differ."""
    if max(len(line.before), len(line.after)) <= _MAX_LENGTH:
        return line
    alike = takewhile(lambda pair: pair[0] == pair[1], zip(line.before, line.after, strict=False))
    start = max(0, sum(1 for _ in alike) - _CONTEXT)
    end = start + _MAX_LENGTH
    cut = ("…" * (start > 0) + text[start:end] + "…" * (len(text) > end) for text in line[1:])
    return Line(line.label, *cut)


def _override(override: Item) -> str:
    until = override["expires_at"]
    return f"{override['group']}, until {_time(until)}" if until else str(override["group"])


def _layer_share(share: Item) -> str:
    return _percent(buckets.percent_of(share["ranges"]))


def _percent(value: float) -> str:
    return formats.percent(value, 4)


def _time(text: str) -> str:
    moment = datetime.fromisoformat(text)
    return formats.time_text(moment, seconds=bool(moment.second))


def _plain(value: object) -> str:
    return value if isinstance(value, str) else formats.json_text(value)
