"""Quantiles of the gamma and beta distributions, which the standard library lacks."""

import math
from collections.abc import Callable, Iterator
from itertools import count
from statistics import NormalDist

_NEARLY_NORMAL = 10_000
_TINY = 1e-300


def gamma_quantile(probability: float, shape: float) -> float:
    """For scale 1."""
    if shape > _NEARLY_NORMAL:  # Wilson and Hilferty's cube
        z = NormalDist().inv_cdf(probability)
        return shape * (1 - 1 / (9 * shape) + z / (3 * math.sqrt(shape))) ** 3
    upper = shape + 10 * math.sqrt(shape) + 10
    return _invert(lambda x: _gamma_cdf(x, shape), probability, upper)


def beta_quantile(probability: float, a: float, b: float) -> float:
    if a > b:
        return 1 - beta_quantile(1 - probability, b, a)
    if a > _NEARLY_NORMAL:
        mean = a / (a + b)
        return NormalDist(mean, math.sqrt(mean * (1 - mean) / (a + b))).inv_cdf(probability)
    if b > 1e8:  # beside so large a b, the other gamma of the ratio is a constant
        part = gamma_quantile(probability, a)
        return part / (part + b)
    return _invert(lambda x: _beta_cdf(x, a, b), probability, 1.0)


def _invert(cdf: Callable[[float], float], probability: float, upper: float) -> float:
    """Bisects ln x, since small shapes put their quantiles very near 0."""
    low, high = math.log(_TINY), math.log(upper)
    for _ in range(48):
        middle = (low + high) / 2
        if cdf(math.exp(middle)) < probability:
            low = middle
        else:
            high = middle
    return math.exp(high)


def _gamma_cdf(x: float, shape: float) -> float:
    term = total = 1.0
    step = shape
    while term > total * 1e-15:
        step += 1
        term *= x / step
        total += term
    return math.exp(shape * math.log(x) - x - math.lgamma(shape + 1) + math.log(total))


def _beta_cdf(x: float, a: float, b: float) -> float:
    # The continued fraction converges quickly only on this side of the mean.
    if x <= (a + 1) / (a + b + 2):
        return _beta_tail(x, a, b)
    return 1 - _beta_tail(1 - x, b, a)


def _beta_tail(x: float, a: float, b: float) -> float:
    def numerators() -> Iterator[float]:
        for m in count():
            yield -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
            yield (m + 1) * (b - m - 1) * x / ((a + 2 * m + 1) * (a + 2 * m + 2))

    # Lentz's method for 1 + n₁/(1 + n₂/(1 + ...)).
    fraction, upper, lower = 1.0, 1.0, 0.0
    for numerator in numerators():
        lower = 1 / (1 + numerator * lower or _TINY)
        upper = 1 + numerator / upper or _TINY
        fraction *= upper * lower
        if abs(upper * lower - 1) < 1e-13:
            break
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    return math.exp(a * math.log(x) + b * math.log1p(-x) - log_beta) / (a * fraction)
