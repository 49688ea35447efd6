"""A form with lists of rows, such as groups or conditions.

A list that was edited is merged with what a colleague has saved since. For that, the form carries
digests of the list as it was opened, which tell who changed what.
"""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

from assign.errors import AssignError, Conflict, Invalid
from assign_admin.forms.field_codecs import JSON, LINE, TRIMMED, Codec
from assign_admin.forms.form import RevisionForm, digest
from assign_admin.presenters import conditions

# The text of each field, by the rest of its path, such as `.weight`.
Row = dict[str, str]

# Every row has one of these fields.
_ROW_MARKS = ("key", "attribute", "mode", "json")
_TEST = {"attribute": "", "op": "in", "value": ""}
CONDITION_ROWS = {
    "test": _TEST,
    "set": {"mode": "any"} | {f"of[{i}].{k}": v for i in (0, 1) for k, v in _TEST.items()},
}


class Merged(NamedTuple):
    rows: list[Row]
    contested: list[str]
    """The fields that both changed, such as `[1].weight`. They hold what was typed."""
    has_rivals: bool
    """Both changed a row in ways that cannot be combined, so every version of it is listed."""


def _list_marks(rows: list[Row]) -> list[str]:
    return [mark for name, row in _named(rows).items() for mark in _marks(name, row)]


def _merge(opened: list[str], typed: list[Row], saved: list[Row]) -> Merged:
    mine, theirs, was = _named(typed), _named(saved), set(opened)
    reordered = [n for n in opened if n in theirs] != [n for n in theirs if n in was]
    names = theirs | mine if reordered else mine | theirs
    # A row that both replaced comes back as two new ones.
    both_dropped = any(mark.startswith("row") and mark not in names for mark in opened)
    has_rivals = both_dropped and bool((mine.keys() ^ theirs.keys()) - was)
    rows: list[Row] = []
    contested = []
    for name in names:
        versions = [side[name] for side in (mine, theirs) if name in side]
        if name not in was:
            distinct = versions[:1] if versions[0] == versions[-1] else versions
            rows += distinct
            has_rivals |= len(distinct) > 1
        elif len(versions) == 2:
            row, fields = _combined(name, was, *versions)
            contested += [f"[{len(rows)}]{field}" for field in fields]
            rows.append(row)
        elif not was.issuperset(_marks(name, versions[0])):  # One removed what the other changed.
            rows += versions
            has_rivals = True
    return Merged(rows, contested, has_rivals)


def _combined(name: str, was: set[str], mine: Row, theirs: Row) -> tuple[Row, list[str]]:
    def changed(row: Row) -> Row:
        return {
            field: text for field, text in row.items() if digest([name, field, text]) not in was
        }

    typed, saved = changed(mine), changed(theirs)
    return theirs | typed, [
        field for field, text in typed.items() if saved.get(field, text) != text
    ]


def _marks(name: str, row: Row) -> list[str]:
    return [name, *(digest([name, *field]) for field in sorted(row.items()))]


def _named(rows: list[Row]) -> dict[str, Row]:
    """By key or, with none, by content. Repeats are numbered, so that no typed row is lost."""
    seen, named = Counter[str](), {}
    for row in rows:
        identity = digest(row.get(".key", row))
        seen[identity] += 1
        named[f"row{seen[identity]}-{identity}"] = row
    return named


class ListForm(RevisionForm):
    lists: ClassVar[tuple[str, ...]]
    new_rows: ClassVar[Mapping[str, Row]] = CONDITION_ROWS
    """What each kind of row holds when it is added."""
    new_row = ""
    """The row that was just added, which takes the focus."""

    def rows(self, name: str) -> list[str]:
        """The paths of a list's items, such as `groups[0]` and `groups[1]`."""
        found: list[str] = []
        while any(f"{name}[{len(found)}].{mark}" in self.values for mark in _ROW_MARKS):
            found.append(f"{name}[{len(found)}]")
        return found

    def rearrange(self, action: str) -> None:
        """`action` is `remove ROW`, or a kind of new row and its list, as in `test targeting`."""
        verb, _, path = action.partition(" ")
        if verb == "remove":
            self._remove(path)
        elif verb in self.new_rows:
            self.new_row = f"{path}[{len(self.rows(path))}]"
            self.values |= {f"{self.new_row}.{k}": text for k, text in self.new_rows[verb].items()}

    def fail(self, error: AssignError) -> None:
        super().fail(
            Invalid(error.message, field=re.sub(r"\.(any|all)\b", ".of", error.field or ""))
        )
        self.status = error.status

    def _fingerprint(self, name: str) -> str:
        if name not in self.lists:
            return super()._fingerprint(name)
        return " ".join(_list_marks(self._list(name)))

    def _merge(self, name: str, fresh: Self) -> None:
        if name not in self.lists:
            super()._merge(name, fresh)
            return
        merged = _merge(self[f"base.{name}"].split(), self._list(name), fresh._list(name))
        self._put_list(name, merged.rows)
        for field in merged.contested:
            message = f"{self.changed_by} changed this too; saving again replaces that version"
            self.fail(Conflict(message, field=name + field))
        if merged.has_rivals:
            message = f"you and {self.changed_by} changed the same row; remove any unwanted"
            self.fail(Conflict(message, field=name))

    def _list(self, name: str) -> list[Row]:
        rows: dict[str, Row] = {row: {} for row in self.rows(name)}
        for path, text in self._part(name).items():
            end = path.find("]", len(name)) + 1
            if path[:end] in rows:
                rows[path[:end]][path[end:]] = text
        return list(rows.values())

    def _put_list(self, name: str, rows: list[Row]) -> None:
        part = {f"{name}[{i}]{k}": text for i, row in enumerate(rows) for k, text in row.items()}
        self._replace(name, part)

    def _remove(self, path: str) -> None:
        name = path.rpartition("[")[0]
        kept = [
            row for at, row in zip(self.rows(name), self._list(name), strict=True) if at != path
        ]
        if not kept and name.endswith(".of"):  # A set goes with its last condition.
            self._remove(name.removesuffix(".of"))
        else:
            self._put_list(name, kept)

    def _put_row(self, row: str, item: Mapping[str, Any], codecs: Mapping[str, Codec]) -> None:
        for field, codec in codecs.items():
            self.put(f"{row}.{field}", item.get(field), codec)

    def _get_row(self, row: str, codecs: Mapping[str, Codec]) -> dict[str, Any]:
        return {field: self.get(f"{row}.{field}", codec) for field, codec in codecs.items()}

    def _put_conditions(self, name: str, given: Sequence[conditions.Condition]) -> None:
        for index, condition in enumerate(given):
            row = f"{name}[{index}]"
            if mode := conditions.mode(condition):
                self.values[f"{row}.mode"] = mode
                self._put_conditions(f"{row}.of", condition[mode])
            elif condition["op"] not in conditions.OPERATOR_WORDS:
                # An imported condition can be kept or removed, but not edited.
                self.values[f"{row}.kept"] = conditions.describe(condition)
                self.values[f"{row}.json"] = json.dumps(condition)
            else:
                self.values[f"{row}.value"] = ""
                self._put_row(row, condition, _test_codecs(condition["op"]))

    def _condition(self, row: str) -> Any:
        if mode := self[f"{row}.mode"]:
            return {mode: list(map(self._condition, self.rows(f"{row}.of")))}
        if self[f"{row}.json"]:
            return self.get(f"{row}.json", JSON)
        return self._get_row(row, _test_codecs(self[f"{row}.op"]))


def _test_codecs(op: str) -> dict[str, Codec]:
    value = conditions.value_codec(op)
    return {"attribute": TRIMMED, "op": LINE} | ({"value": value} if value else {})
