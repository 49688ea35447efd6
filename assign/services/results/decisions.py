"""The figures that a stop keeps. It never waits: the next computing settles them."""

import json
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any

from assign.errors import AssignError
from assign.services.config import catalog
from assign.services.config.records import Experiment, Metric
from assign.services.results.phases_and_holdouts import of_phase
from assign.store.database import Connection
from assign.store.results import figures
from assign.store.results.figures import Key


def note_stop(connection: Connection, experiment: Experiment, time: datetime, actor: str) -> None:
    """`experiment` is as it was before. Stored figures are kept only if they are up to date."""
    if not experiment.metrics:
        return
    key, kept = (experiment.key, experiment.phase), None
    basis = figures.bases(connection, key).get(key)
    if basis and not (basis.ripens_at and basis.ripens_at <= time):
        with suppress(AssignError):  # A damaged metric must not stand in the way of a stop.
            find_metric = partial(catalog.get, connection, Metric)
            if not of_phase(experiment, key[1], find_metric).has_changed_in(connection, basis):
                kept = figures.document(connection, key, "figures")
    figures.keep_decision(connection, key, time, actor, kept)


def settle(connection: Connection, key: Key, stop: Any, computed: str) -> None:
    """`stop` is the decision's row, if it had one when the computing began."""
    if stop and not stop.is_settled:
        # Exposures that were answered before the stop may have been in a spool at the time.
        was_whole = stop.figures and _units(stop.figures) == _units(computed)
        kept = stop.figures if was_whole else computed
        figures.settle_decision(connection, key, stop.stopped_at, kept)


def _units(document: str) -> object:
    return json.loads(document)["units"]
