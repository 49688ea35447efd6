"""What a browser token may affect: the public experiments, and what no private one shares."""

import time
from collections.abc import Iterator

from assign.audit.events.attribution import linking_name
from assign.audit.events.event import DAY_SECONDS
from assign.engine.hashing import fingerprint
from assign.engine.units import USER_ID
from assign.services.config.records import Experiment
from assign.services.config.snapshots import LoadedConfig
from assign.store.ingest.exposures import holdout_name

MAX_AGE_SECONDS = DAY_SECONDS


def public_experiments(config: LoadedConfig) -> dict[str, Experiment]:
    return {key: each for key, each in config.experiments.items() if each.public}


def reaches_holdout(config: LoadedConfig, experiment: Experiment) -> bool:
    return experiment.holdout is not None and all(
        each.public for each in config.experiments.values() if each.holdout == experiment.holdout
    )


def reaches_unit(config: LoadedConfig, experiment: Experiment) -> bool:
    """Whether it may tie users to the experiment's unit."""
    return experiment.unit != USER_ID and all(
        each.public or _is_past(each)
        for each in config.experiments.values()
        if each.unit == experiment.unit
    )


def recorded_user(config: LoadedConfig, experiment: Experiment, user_id: str) -> str:
    """An exposure with no user counts its unit, and ties nobody to it."""
    return user_id if experiment.unit == USER_ID or reaches_unit(config, experiment) else ""


def names_reached(config: LoadedConfig, experiment: Experiment) -> Iterator[str]:
    """What an event's `only_in` lists for the sake of this experiment."""
    yield experiment.key
    if experiment.holdout_share and reaches_holdout(config, experiment):
        yield holdout_name(experiment.holdout or "", fingerprint(experiment.holdout_share.salt))
    if reaches_unit(config, experiment):
        yield linking_name(experiment.unit)


def _is_past(experiment: Experiment) -> bool:
    """No report of a browser is old enough to count for it."""
    is_old = experiment.updated_at.timestamp() < time.time() - MAX_AGE_SECONDS
    return experiment.status == "archived" and is_old and not experiment.holdout
