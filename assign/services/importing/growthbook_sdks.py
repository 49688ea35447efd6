"""Where GrowthBook's SDKs read one test differently, the one that served the file decides."""

import json
from contextlib import suppress
from typing import Any

from assign.engine.imported.growthbook_tests import TESTS
from assign.engine.imported.javascript import to_number, to_string
from assign.errors import Invalid
from assign.services.importing.translation import GrowthBookSdk

_USUAL = (None, True, False, 0, 1, -1, 10**6, "", "0", "1", "x")


def converts_types(sdk: GrowthBookSdk | None) -> bool:
    return sdk is not None and sdk.startswith("javascript-1")


def served_test(name: str, test: str, value: object, sdk: GrowthBookSdk | None) -> str:
    """`test` is the strict one, for a condition on which JavaScript would convert types."""
    converting = f"js_{test}"
    if sdk is None:
        strict, loose = TESTS[test](value), TESTS[converting](value)
        for given in _likely_attributes(test, value):
            if strict(given) != loose(given):
                raise disagreement(name, given)
    return converting if converts_types(sdk) else test


def takes_absent_for_false(name: str, sdk: GrowthBookSdk | None) -> bool:
    if sdk == "javascript-1":
        raise disagreement(
            name, None, "--sdk javascript-1.3 (or earlier) or --sdk javascript-1.4 (or later)"
        )
    return sdk == "javascript-1.3"


def disagreement(
    name: str,
    given: object,
    choices: str = "--sdk javascript-1, --sdk javascript-2 or --sdk python-4",
) -> Invalid:
    shown = "absent" if given is None else json.dumps(given)
    return Invalid(
        f"GrowthBook's SDKs disagree on its condition on {name!r} where that is {shown}; "
        f"say which SDK served this file, with {choices}"
    )


def _likely_attributes(test: str, value: object) -> list[Any]:
    """Absent, the usual scalars, and the condition's own value as another type."""
    text = to_string(value)
    likely: list[object] = [*_USUAL, text]
    with suppress(ValueError):
        likely.append(json.loads(text))
    if test.startswith("matches"):
        likely.append(to_number("".join(filter(str.isdecimal, text))))
    return [[each] for each in likely] if test == "has" else likely
