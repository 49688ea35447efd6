"""What a decision answers."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any


class Reason(StrEnum):
    """Why the user has this group, or none. Listed in the order in which they are checked."""

    NO_CONFIG = "no_config"
    INVALID_INPUT = "invalid_input"
    UNKNOWN_EXPERIMENT = "unknown_experiment"
    UNSUPPORTED = "unsupported"
    ASSIGNED_ELSEWHERE = "assigned_elsewhere"
    DRAFT = "draft"
    PAUSED = "paused"
    STOPPED = "stopped"
    WINNER = "winner"
    ARCHIVED = "archived"
    NOT_STARTED = "not_started"
    ENDED = "ended"
    OVERRIDE = "override"
    NO_UNIT = "no_unit"
    HOLDOUT = "holdout"
    NOT_TARGETED = "not_targeted"
    OUTSIDE_LAYER = "outside_layer"
    OUTSIDE_TRAFFIC = "outside_traffic"
    ASSIGNED = "assigned"


@dataclass(frozen=True, slots=True, eq=False)
class Decision:
    """Holds nothing about the user, so each possible outcome is built once and shared.

    Decisions compare and hash by identity, which is cheap and works for any payload.
    """

    experiment: str
    group: str | None
    payload: Any
    reason: Reason
    config_version: int
    salt_fingerprint: str | None = None
    phase: int | None = None
