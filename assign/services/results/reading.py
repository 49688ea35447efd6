"""Reads stored results, and withholds their verdicts while health has an alarm."""

from collections.abc import Sequence

from assign.server.worker import Worker
from assign.services.config.records import Experiment
from assign.services.results.report import FreshQuery, Results, ResultsQuery, State
from assign.store.database import Database


def read_results(worker: Worker, key: str, query: ResultsQuery, *, wait: bool = True) -> Results:
    """With none stored yet, it computes them. Without `wait`, it answers `pending` instead."""
    raise NotImplementedError


def read_holdout_results(
    worker: Worker, key: str, query: FreshQuery, *, wait: bool = True
) -> Results:
    """`included` against `held_out`, on the metrics of the holdout's experiments."""
    raise NotImplementedError


def read_states(database: Database, experiments: Sequence[Experiment]) -> dict[str, State]:
    """Of the current phases of those that have metrics. It computes nothing, and is cheap."""
    raise NotImplementedError
