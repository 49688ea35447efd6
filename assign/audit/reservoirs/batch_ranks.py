"""Ranking many events at once. The only module here that loads NumPy.

NumPy's logarithm can differ from `math.log` in the last bit, so its ranks serve only to discard
clear losers. Whatever might be kept is ranked again by `Sampler.rank`.
"""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from mmh3 import mmh3_x64_128_digest
from numpy.typing import NDArray

from assign.audit.reservoirs.ranks import LN2, RECENT_ORIGIN, Sampler, utf8
from assign.errors import Invalid
from assign.stats.sample import finite

Floats = NDArray[np.float64]
Numbers = Sequence[float | None] | Floats

_CHUNK = 2_048  # keeps one chunk's messages and digests in the processor's cache
_SLACK = 1e-9  # about a million times the error of either logarithm


def unit_hashes(seed: str, keys: Sequence[str]) -> Floats:
    """`unit_hash` of every key, to the bit."""
    prefix = seed + ":"
    separator = "\0" + prefix
    digests = []
    for start in range(0, len(keys), _CHUNK):
        chunk = keys[start : start + _CHUNK]
        try:
            # One join and one split cost far less than building each message in Python.
            messages = utf8(prefix + separator.join(chunk)).split(b"\0")
        except TypeError:
            raise Invalid("must be text", field="id") from None
        if len(messages) != len(chunk):  # the seed or a key holds a NUL itself
            messages = [utf8(prefix + key) for key in chunk]
        digests.append(b"".join(map(mmh3_x64_128_digest, messages)))
    low = np.frombuffer(b"".join(digests), dtype="<u8")[::2]
    units: Floats = ((low >> 12).astype(np.float64) + 0.5) / 2**52
    return units


def contenders(
    sampler: Sampler,
    keys: Sequence[str],
    cutoff: Callable[[], float | None],
    *,
    values: Numbers | None = None,
    times: Numbers | None = None,
) -> Iterator[tuple[int, float, float]]:
    """Yield (index, rank, ln w) of each eligible event whose rank is at most `cutoff()`.

    Small ranks come first and `cutoff` is asked again after each, so a caller that fills a
    reservoir as it goes ranks few events twice. Bad input raises before anything is yielded.
    """
    log_weights = _log_weights(sampler, len(keys), values, times)
    rough = np.log(-np.log(unit_hashes(sampler.seed, keys))) - log_weights
    limit = cutoff()
    near = np.flatnonzero(rough < _widened(limit))
    near = near[np.argsort(rough[near], kind="stable")]
    for index, rough_rank in zip(near.tolist(), rough[near].tolist(), strict=True):
        if rough_rank >= _widened(limit):
            return
        log_weight = sampler.log_weight(
            None if values is None else values[index], None if times is None else times[index]
        )
        if log_weight is not None:
            rank = sampler.rank(keys[index], log_weight)
            if limit is None or rank <= limit:
                yield index, rank, log_weight
                limit = cutoff()


def _widened(limit: float | None) -> float:
    return math.inf if limit is None else limit + _SLACK + 4 * math.ulp(limit)


def _log_weights(
    sampler: Sampler, count: int, values: Numbers | None, times: Numbers | None
) -> Floats | float:
    """Rough ln w; -inf for an event that is not eligible."""
    amounts = None if values is None else _floats(values, count, "value")
    if sampler.kind == "weighted":
        if amounts is None:
            raise Invalid("a weighted sampler needs the events' values", field="value")
        with np.errstate(divide="ignore"):
            return np.log(np.abs(amounts))
    if sampler.half_life is None:
        return 0.0
    if times is None or None in times:
        raise Invalid("a recent sampler needs each event's time", field="time")
    with np.errstate(over="ignore"):
        half_lives = (_floats(times, count, "time") - RECENT_ORIGIN) / sampler.half_life
    return _floats(half_lives * LN2, count, "time")


def _floats(numbers: Numbers, count: int, field: str) -> Floats:
    """None becomes 0."""
    if len(numbers) != count:
        raise Invalid(f"got {len(numbers):,} for {count:,} ids", field=field)
    array = np.asarray(numbers)
    if array.dtype.kind in "fiu" and np.isfinite(array).all():
        return array.astype(np.float64, copy=False)
    return np.array([0.0 if number is None else finite(number, field) for number in numbers])
