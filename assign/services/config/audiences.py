"""How many users match an experiment's targeting, estimated from those who were exposed.

The exposed users inside one share of traffic, divided by that share, estimate the whole. A share
that was served only briefly gives too few, so the largest of the phase's estimates is taken.
"""

from assign.engine import Definition, compile_experiment
from assign.engine.impact import enrolled_share
from assign.server.worker import Worker
from assign.services.config.records import Experiment
from assign.services.health.checks import summarise_health
from assign.store.ingest import exposures

_SAMPLE_SIZE = 5_000
_MAX_SHARES = 8
# With fewer of the sample inside a share, chance could make its estimate the largest.
_MIN_INSIDE = 100


def estimate_audience(worker: Worker, experiment: Experiment) -> float:
    """0 if there is nothing to go by."""
    key, phase = experiment.key, experiment.phase
    exposed = sum(summarise_health(worker, [experiment])[key].users.values())
    if not exposed:
        return 0
    with worker.database.read() as connection:
        sample = exposures.some_units(connection, key, phase, max(exposed // _SAMPLE_SIZE, 1))
    estimates = [0.0]
    for definition in _shares_served(worker, experiment):
        decide = compile_experiment(definition, 0).decide
        inside = sum(decide(id, {experiment.unit: id}, 0).group is not None for id in sample)
        if inside and inside >= min(_MIN_INSIDE, len(sample) / 2):
            estimates.append(exposed * inside / len(sample) / enrolled_share(definition))
    return max(estimates)


def _shares_served(worker: Worker, experiment: Experiment) -> list[Definition]:
    """The latest definitions of this phase that differ in whom they enrol, without targeting."""
    audited = worker.timelines.get(worker.config.current, [experiment.key]).get(experiment.key)
    found: dict[str, Definition] = {}
    for period in reversed(audited.timeline.periods if audited else []):
        definition = period["definition"].copy()
        if (definition["status"], definition["phase"]) == ("running", experiment.phase):
            definition["targeting"], definition["overrides"] = [], []
            definition["start_at"] = definition["end_at"] = None
            share = definition["traffic_buckets"], definition["layer"], definition["holdout"]
            found.setdefault(repr(share), definition)
    return list(found.values())[:_MAX_SHARES]
