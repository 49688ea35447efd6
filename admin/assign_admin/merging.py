"""Merging a list that was edited in a form with what a colleague has saved since.

The form carries `marks` of the list as it was opened: digests, which tell who changed what.
"""

from collections import Counter
from typing import NamedTuple

from assign_admin.forms import digest

# The text of each field, by the rest of its path, such as `.weight`.
Row = dict[str, str]


class Merged(NamedTuple):
    rows: list[Row]
    contested: list[str]
    """The fields that both changed, such as `[1].weight`. They hold what was typed."""
    has_rivals: bool
    """Both changed a row in ways that cannot be combined, so every version of it is listed."""


def marks(rows: list[Row]) -> list[str]:
    return [mark for name, row in _named(rows).items() for mark in _marks(name, row)]


def merge(opened: list[str], typed: list[Row], saved: list[Row]) -> Merged:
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
