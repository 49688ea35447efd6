"""The geometry of charts, in percent of their width and height. macros/charts.html draws them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from assign.services.records import Experiment

COLOURS = 8
_MAX_LABELS = 4


def group_colours(*versions: Experiment) -> dict[str, str]:
    """Each group's CSS class, in order of first appearance, so it outlasts other groups."""
    keys = (key for version in versions for phase in version.phases for key in phase.allocation)
    return {key: colour(index) for index, key in enumerate(dict.fromkeys(keys))}


def colour(index: int) -> str:
    return f"c{index % COLOURS}"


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
