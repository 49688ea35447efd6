"""What `assign load` must know of each experiment. A service may read it, so it has no seeds."""

import math

from assign.services.config.records import Experiment
from assign.services.fields import Model
from assign.store.database import Database
from assign.store.ingest import exposures


class LoadTarget(Model):
    unit: str
    segments: list[str]
    groups: list[str]
    """Of every phase."""
    phase: int
    phase_start: int
    """In seconds since 1970."""
    is_assigned_elsewhere: bool
    is_current: bool
    """It is neither a draft nor archived."""


def load_target(experiment: Experiment) -> LoadTarget:
    # Times are compared in whole seconds. What is dated before phase 1 counts in it.
    start = experiment.phases[-1].started_at.timestamp()
    if experiment.phase > 1:
        start = math.ceil(start)
    elif experiment.start_at:
        start = experiment.start_at.timestamp()
    return LoadTarget(
        unit=experiment.unit,
        segments=experiment.segments,
        groups=sorted({group for phase in experiment.phases for group in phase.allocation}),
        phase=experiment.phase,
        phase_start=math.floor(start),
        is_assigned_elsewhere=experiment.assigned_elsewhere,
        is_current=experiment.status not in ("draft", "archived"),
    )


def count_late_exposures(database: Database) -> dict[str, int]:
    with database.read() as connection:
        return exposures.late_by_experiment(connection)
