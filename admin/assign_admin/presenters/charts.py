"""Line charts and histograms, in percent of their size. macros/charts.html draws them."""

import math
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from assign.audit import Sample
from assign.audit.reservoirs.base import Json
from assign.services.config.records import Experiment

COLOURS = 8
_MAX_LABELS = 4

_BINS = 24
# The end bins take in the values beyond these quantiles, so that one outlier cannot flatten a plot.
_OUTER = 0.02
# Leaves room to subtract and round without overflow.
_LARGEST = 1e300


def group_colours(*versions: Experiment) -> dict[str, str]:
    """Each group's CSS class, in order of first appearance, so it outlasts other groups."""
    keys = (key for version in versions for phase in version.phases for key in phase.allocation)
    return {key: colour(index) for index, key in enumerate(dict.fromkeys(keys))}


def colour(index: int) -> str:
    return f"c{index % COLOURS}"


def round_up(value: float, factors: tuple[float, ...]) -> float:
    """To one of the factors times a power of ten."""
    unit = 10.0 ** math.floor(math.log10(value))
    return next(unit * factor for factor in (*factors, 10, 20) if unit * factor >= value)


def ticks(highest: float) -> list[int]:
    """Up to six round whole numbers, from 0 to at least `highest`."""
    unit = 10 ** max(0, math.floor(math.log10(max(highest, 1) / 5)))
    step = next(unit * factor for factor in (1, 2, 5, 10) if 5 * unit * factor >= highest)
    return [step * index for index in range(max(1, math.ceil(highest / step)) + 1)]


@dataclass(frozen=True)
class LineChart:
    lines: dict[str, list[tuple[float, float]]]
    x_labels: list[tuple[float, str]]
    y_labels: list[tuple[float, int]]


def line_chart(labels: Sequence[str], series: Mapping[str, Sequence[int]]) -> LineChart:
    """Each series has a value for each of two or more evenly spaced labels."""
    levels = ticks(max(max(values) for values in series.values()))
    last = len(labels) - 1

    def across(index: int) -> float:
        return round(100 * index / last, 2)

    def down(value: int) -> float:
        return round(100 - 100 * value / levels[-1], 2)

    labelled = range(last, -1, -math.ceil(last / (_MAX_LABELS - 1)))
    return LineChart(
        {
            key: [(across(index), down(value)) for index, value in enumerate(values)]
            for key, values in series.items()
        },
        [(across(index), labels[index]) for index in labelled],
        [(down(level), level) for level in levels],
    )


@dataclass(frozen=True)
class Histograms:
    """Bin i runs from `edges[i]` to `edges[i + 1]`. `shares` are of events with a value, in %."""

    edges: list[float]
    shares: dict[str, list[float]]
    open_below: bool
    open_above: bool

    @property
    def tallest(self) -> float:
        return max(max(shares) for shares in self.shares.values())

    @property
    def ticks(self) -> list[int]:
        """The indexes of a few edges with round values."""
        bins, step = len(self.edges) - 1, self.edges[1] - self.edges[0]
        stride = 5 if bins >= 10 else 2 if bins >= 4 else 1
        first = round(self.edges[0] / step)
        closed = range(self.open_below, bins + 1 - self.open_above)
        return [index for index in closed if (first + index) % stride == 0]


def histograms(groups: Mapping[str, Sample[Json]]) -> Histograms | None:
    """Each event stands for 1/p others, so the plot is of the traffic and not of the sample."""
    points = {key: _points(sample) for key, sample in groups.items()}
    values = sorted(value for own in points.values() for value, _ in own)
    if not values:
        return None
    trim = int(len(values) * _OUTER)
    ends = [values[trim], values[-1 - trim]]
    ends += [0 for sample in groups.values() if sample.kind == "weighted" and sample.zeros]
    edges = _edges(min(ends), max(ends))
    shares = {key: _shares(own, edges) for key, own in points.items() if own}
    return Histograms(edges, shares, values[0] < edges[0], values[-1] >= edges[-1])


def _points(sample: Sample[Json]) -> list[tuple[float, float]]:
    """Values and their weights. A `weighted` sample has its zeros only in a counter."""
    points = [(e.item["value"], 1 / e.probability) for e in sample.events if "value" in e.item]
    if sample.kind != "weighted" or not (sample.zeros and sample.valued):
        return points
    scale = (sample.valued - sample.zeros) / (sum(weight for _, weight in points) or 1)
    return [(0, sample.zeros), *((value, weight * scale) for value, weight in points)]


def _edges(low: float, high: float) -> list[float]:
    low, high = (min(max(value, -_LARGEST), _LARGEST) for value in (low, high))
    least = max((high - low or abs(high) or 1) / _BINS, abs(high) * 1e-12, 1 / _LARGEST)
    step = round_up(least, (1, 2, 5))
    indexes = range(math.floor(low / step), math.floor(high / step) + 2)
    # Rounded, or 0.3 would fall short of the edge 3 × 0.1.
    return [float(f"{index * step:.14g}") for index in indexes]


def _shares(points: list[tuple[float, float]], edges: list[float]) -> list[float]:
    bins, whole = [0.0] * (len(edges) - 1), sum(weight for _, weight in points)
    for value, weight in points:
        bins[bisect_right(edges, value, 1, len(bins)) - 1] += 100 * weight / whole
    return bins
