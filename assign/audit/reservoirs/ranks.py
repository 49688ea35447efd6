"""The definition of a keyed sample: each event's rank, and how ties are settled.

A sample is the k smallest ranks. Every rank that is kept anywhere comes from `rank_of`;
faster code may only discard events that cannot be among them.
"""

import json
import math
import secrets
from dataclasses import dataclass

from mmh3 import mmh3_x64_128_utupledigest

from assign.errors import Invalid
from assign.stats.sample import KINDS, Kind, finite

DEFAULT_HISTORY_CAP = 1_000
MIN_HALF_LIFE = 0.001
# 2030-01-01 UTC. The origin shifts all `recent` ranks alike, and a near one leaves more of a
# float's digits to the random part. Stored ranks depend on it, so it can never change.
RECENT_ORIGIN = 1_893_456_000
LN2 = 0.6931471805599453

_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


def new_seed() -> str:
    return secrets.token_hex(16)


def utf8(text: str) -> bytes:
    """Undecodable bytes in a file or an argument arrive as lone surrogates, and must hash too."""
    return text.encode("utf-8", "surrogatepass")


def unit_hash(seed: str, key: str) -> float:
    """The formula's u, strictly between 0 and 1."""
    if not isinstance(key, str):
        raise Invalid("must be text", field="id")
    low = mmh3_x64_128_utupledigest(utf8(seed + ":" + key))[0]
    return ((low >> 12) + 0.5) / 2**52


def rank_of(u: float, log_weight: float) -> float:
    return math.log(-math.log(u)) - log_weight


def check_count(count: int, field: str) -> None:
    if type(count) is not int or count < 1:
        raise Invalid("must be a whole number of at least 1", field=field)


def check_seed(seed: str) -> None:
    if not isinstance(seed, str):
        raise Invalid("must be text", field="seed")


@dataclass(frozen=True, slots=True)
class Sampler:
    """All that decides a keyed sample. Times are Unix seconds, and `half_life` is in seconds."""

    kind: Kind
    size: int
    seed: str
    half_life: float | None = None
    history_cap: int = DEFAULT_HISTORY_CAP

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise Invalid(f"must be one of {', '.join(KINDS)}", field="kind")
        check_count(self.size, "size")
        check_count(self.history_cap, "history_cap")
        check_seed(self.seed)
        if self.kind != "recent":
            if self.half_life is not None:
                raise Invalid("only a recent sampler has one", field="half_life")
        elif self.half_life is None or finite(self.half_life, "half_life") < MIN_HALF_LIFE:
            raise Invalid(f"must be at least {MIN_HALF_LIFE} seconds", field="half_life")

    def log_weight(self, value: float | None = None, time: float | None = None) -> float | None:
        """ln w, or None for an event that is not eligible."""
        if value is not None:
            value = finite(value, "value")
        if self.kind == "weighted":
            return math.log(abs(value)) if value else None
        if self.half_life is None:
            return 0.0
        if time is None:
            raise Invalid("a recent sampler needs each event's time", field="time")
        return finite((finite(time, "time") - RECENT_ORIGIN) / self.half_life * LN2, "time")

    def rank(self, key: str, log_weight: float = 0.0) -> float:
        """`key` is the event's id, or the user's for the `users` kind."""
        return rank_of(unit_hash(self.seed, key), log_weight)

    def history_rank(self, event_id: str) -> float:
        """Chooses among the events of a user who has more than the cap."""
        # The prefix keeps event "7" independent of user "7".
        return self.rank("history:" + event_id)


def tie_break(content: object) -> str:
    """Of two contents with one id and one rank, that with the smaller result is kept."""
    return _canonical(content)
