"""The fields of a sample's events, and which of them give the group away."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import msgspec
from pydantic.alias_generators import to_snake

from assign.audit.events.event import check_details
from assign.audit.reservoirs.base import Json
from assign.errors import Invalid

HIDEABLE = ("name", "value", "attributes", "payload")
MAX_PATH_LENGTH = 200
# For each group. A field that none of these has is too rare to judge.
EVENTS_EXAMINED = 500
# A value that this many items share, all in one group, marks that group.
_REPEATS = 3
_MARKED_SHARE = 0.8
_PRESENT = object()
# Paths that say how an event was made, and not what came of it.
_SETUP = re.compile(
    r"""^attributes\.
    | [._](model|engine|provider|deployment|version|variant|fingerprint|temperature)(_name|_id)?$
    | \.(system|system_prompt|system_instruction(\.parts\.text)?|instructions)$""",
    re.VERBOSE,
)

Tell = Literal["names_group", "follows_group", "user_id"]


class Unit(NamedTuple):
    """An item: an event, or a user."""

    group: str
    key: str


@dataclass
class Usage:
    """Where one field occurs, and with which values."""

    units: defaultdict[object, set[Unit]] = field(default_factory=lambda: defaultdict(set))
    """By value, as JSON."""
    naming_own: set[Unit] = field(default_factory=set)
    naming_other: set[Unit] = field(default_factory=set)
    names_in_part: bool = False
    """A group's key is somewhere only a part of the text, or of the field's name."""
    names_in_prose: bool = False
    has_group_key: bool = False
    has_user_id: bool = False

    @property
    def items(self) -> int:
        return len(self.units[_PRESENT])

    @property
    def values(self) -> list[str]:
        return [value for value in self.units if isinstance(value, str)]

    @property
    def names_group(self) -> bool:
        return len(self.naming_own) >= max(2, 10 * len(self.naming_other))


class Survey:
    def __init__(self, events: Iterable[tuple[Unit, Json]], groups: Collection[str]) -> None:
        keys = sorted({group.casefold() for group in groups}, key=len, reverse=True)
        self._key = re.compile(rf"(?<![^\W_])(?:{'|'.join(map(re.escape, keys))})(?![^\W_])")
        self.fields: defaultdict[str, Usage] = defaultdict(Usage)
        units = set()
        for unit, event in events:
            units.add(unit)
            for name in HIDEABLE:
                for path, value in _leaves(name, event.get(name)):
                    self._note(path, value, unit, event["user_id"])
        self._sizes = Counter(unit.group for unit in units)

    def tell(self, path: str) -> Tell | None:
        usage = self.fields[path]
        if usage.names_group:
            return "names_group"
        if self._follows_group(usage):
            return "follows_group"
        return "user_id" if usage.has_user_id else None

    def should_hide_group_names(self) -> bool:
        """Not if some field holds keys that are often another group's, as an answer `A` does."""
        return not any(
            usage.has_group_key and 3 * len(usage.naming_other) >= len(usage.naming_own) > 0
            for usage in self.fields.values()
        )

    def is_covered_by_names(self, path: str) -> bool:
        """Once group names are hidden, the field reads the same in every group."""
        usage = self.fields[path]
        groups = {unit.group for unit in usage.naming_own}
        return usage.names_group and not usage.names_in_part and groups == self._sizes.keys()

    def suggested(self, *, hide_group_names: bool) -> list[str]:
        return [
            path
            for path in self.fields
            if self._is_hidden_by_default(path)
            and not (hide_group_names and self.is_covered_by_names(path))
        ]

    def _is_hidden_by_default(self, path: str) -> bool:
        """Other fields that tell, such as prose or a status, may be what is to be judged."""
        usage = self.fields[path]
        if _SETUP.search(to_snake(path)):
            return usage.names_group or self._follows_group(usage)
        return usage.names_group and not usage.names_in_prose

    def _note(self, path: str, value: Any, unit: Unit, user_id: str) -> None:
        usage = self.fields[path]
        usage.units[_PRESENT].add(unit)
        usage.units[json.dumps(value, ensure_ascii=False)].add(unit)
        usage.has_user_id |= value == user_id
        text = value.casefold() if isinstance(value, str) else ""
        in_text, in_path = self._key.findall(text), self._key.findall(path.casefold())
        for key in in_text + in_path:
            (usage.naming_own if key == unit.group.casefold() else usage.naming_other).add(unit)
        usage.has_group_key |= in_text == [text]
        usage.names_in_part |= bool(in_path) or in_text not in ([], [text])
        usage.names_in_prose |= bool(in_text) and in_text != [text] and len(text.split()) > 1

    def _follows_group(self, usage: Usage) -> bool:
        marked: set[Unit] = set()
        for units in usage.units.values():
            if len(units) >= _REPEATS and len({unit.group for unit in units}) == 1:
                marked |= units
        return any(
            count >= _MARKED_SHARE * self._sizes[group]
            and self._sizes.total() - self._sizes[group] >= _REPEATS
            for group, count in Counter(unit.group for unit in marked).items()
        )


def unpacked(value: Any) -> Any:
    """JSON inside text, as a tool's arguments often are, has fields too."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(msgspec.DecodeError, RecursionError, Invalid):
            parsed = msgspec.json.decode(value)
            check_details(None, parsed)  # It must keep to the limits of any payload.
            return parsed
    return value


def path_in_list(path: str, member: Any) -> str:
    """A list adds nothing to a path, except that a system message can be hidden by itself."""
    is_system = isinstance(member, dict) and member.get("role") in ("system", "developer")
    return f"{path}.system" if is_system else path


def _leaves(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    """A key that could not be typed counts as its parent's text."""
    value = unpacked(value)
    if isinstance(value, dict):
        for key, member in value.items():
            deeper = f"{path}.{key}"
            is_usable = key and deeper.isprintable() and len(deeper) <= MAX_PATH_LENGTH
            yield from _leaves(deeper, member) if is_usable else [(path, repr({key: member}))]
    elif isinstance(value, list):
        for member in value:
            if (own := path_in_list(path, member)) == path:
                yield from _leaves(path, member)
            else:
                yield own, member.get("content")
                yield from _leaves(path, member | {"role": None, "content": None})
    elif value is not None:
        yield path, value
