"""Buckets as the segments of a bar."""

from typing import NamedTuple

from assign.engine import ranges
from assign.engine.hashing import BUCKETS, BUCKETS_PER_PERCENT
from assign.engine.ranges import Ranges
from assign.services.config.records import Experiment
from assign_admin.presenters import formats


class Segment(NamedTuple):
    start: float
    width: float
    colour: str
    description: str


def percent_of(owned: Ranges) -> float:
    return ranges.size(owned) / BUCKETS_PER_PERCENT


def segments(owned: Ranges, colour: str, name: str) -> list[Segment]:
    description = f"{name}: {formats.percent(percent_of(owned), 2)}"
    return [
        Segment(start / BUCKETS_PER_PERCENT, percent_of([(start, end)]), colour, description)
        for start, end in owned
    ]


def split(experiment: Experiment) -> dict[str, float]:
    """Each group's percentage of the experiment's users."""
    shares = experiment.phases[-1].shares
    return {group.key: 100 * shares[group.key] for group in experiment.groups}


def group_segments(allocation: dict[str, Ranges], colours: dict[str, str]) -> list[Segment]:
    return [
        part for key, owned in allocation.items() for part in segments(owned, colours[key], key)
    ]


def served(experiment: Experiment, is_live: bool) -> tuple[Ranges, dict[str, Ranges]]:
    """The traffic buckets that get a group, and each group's buckets."""
    definition = experiment.definition()
    if experiment.status == "stopped" and experiment.winner:
        return [(0, BUCKETS)], {experiment.winner: [(0, BUCKETS)]}
    if not is_live:
        return [], {}
    layer = definition["layer"]
    return layer["ranges"] if layer else [(0, definition["traffic_buckets"])], experiment.allocation
