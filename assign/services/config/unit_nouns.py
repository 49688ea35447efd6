"""The word for what an experiment counts."""

import re
from typing import NamedTuple

from assign.engine.units import USER_ID

_NOUNS = (
    "account|browser|company|customer|device|household|organisation|organization|project|session"
    "|shop|store|team|tenant|visitor|workspace"
)
_ID_OF = re.compile(rf"({_NOUNS})[_. -]?(id|key|uuid)?")


class Noun(NamedTuple):
    one: str
    many: str

    def counted(self, number: int) -> str:
        return f"{number:,} {self.one if number == 1 else self.many}"


def unit_noun(unit: str) -> Noun:
    """`account_id` counts accounts. A name that says less, such as `anonymous_id`, counts units."""
    match = _ID_OF.fullmatch(unit.lower())
    one = "user" if unit == USER_ID else match[1] if match else "unit"
    return Noun(one, re.sub("y$", "ie", one) + "s")
