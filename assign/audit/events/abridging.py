"""Leaving out of a revision the long lists that it shares with the revision before it.

The history and manifests hold every revision of an experiment, and would otherwise repeat 10,000
overrides for each edit of anything else. What is left out is named by position, so an erasure can
rename a user in the one revision that spells them out.
"""

import json
from collections.abc import Collection, Mapping
from typing import Any

# The key under which a revision says what it leaves out.
SHARED = "shared"
# Shorter lists stay whole, so that most revisions can be read alone, and by any release.
LONG_BYTES = 8_000

# For each field, runs of items: where one starts in this list, where in the last, and its length.
Shared = dict[str, list[list[int]]]
Revision = Mapping[str, Any]

_LISTS = ("overrides", "targeting", "groups")


def abridged(
    last: Revision, revision: Revision, fields: Collection[str] = _LISTS
) -> tuple[dict[str, Any], Shared]:
    """The revision with only the items that are new, and where `last` has the others."""
    rest, shared = dict(revision), {}
    for field in fields:
        old, new = last.get(field), revision.get(field)
        if not old or not new or not _is_long(new):
            continue
        if field == "overrides":
            own, runs = _compare_overrides(old, new)
        else:  # These mean something only as a whole. `==` would take `true` for `1`.
            own, runs = [], [[0, 0, len(old)]] if json.dumps(old) == json.dumps(new) else []
        if runs:
            rest[field], shared[field] = own, runs
    return rest, shared


def restored(last: Revision, rest: Revision, shared: Shared) -> dict[str, Any]:
    """Undoes `abridged`. The items, and a list that is unchanged, are the very ones of `last`."""
    revision = dict(rest)
    for field, runs in shared.items():
        old, items = last[field], list(rest[field])
        for at, start, length in runs:
            items[at:at] = old[start : start + length]
        revision[field] = items if rest[field] or runs != [[0, 0, len(old)]] else old
    return revision


def dropped(last: Revision, shared: Shared) -> dict[str, Any]:
    """`last` with only the items that the next revision does not share."""
    rest = dict(last)
    for field, runs in shared.items():
        kept = {index for _, start, length in runs for index in range(start, start + length)}
        rest[field] = [item for index, item in enumerate(last[field]) if index not in kept]
    return rest


def _is_long(items: list[Any]) -> bool:
    return len(items) > LONG_BYTES // 50 or len(json.dumps(items)) > LONG_BYTES


def _compare_overrides(old: list[Any], new: list[Any]) -> tuple[list[Any], list[list[int]]]:
    if old == new:
        return [], [[0, 0, len(old)]]
    places = {item["user_id"]: index for index, item in enumerate(old)}
    own: list[Any] = []
    runs: list[list[int]] = []
    for at, item in enumerate(new):
        start = places.get(item["user_id"])
        if start is None or old[start] != item:
            own.append(item)
        elif runs and at - runs[-1][0] == start - runs[-1][1] == runs[-1][2]:
            runs[-1][2] += 1
        else:
            runs.append([at, start, 1])
    return own, runs
