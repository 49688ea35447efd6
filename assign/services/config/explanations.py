"""Explaining a decision: now, at a past time, or as if it were live. Nothing is recorded."""

import time
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from assign.engine import Attributes, Decision, Reason, compile_experiment
from assign.engine.explanation import Step, explain
from assign.engine.units import USER_ID, unit_of
from assign.services.config import catalog
from assign.services.config.records import Experiment
from assign.services.fields import Model, Time
from assign.store.config import history, records
from assign.store.database import Database


class Explanation(Model):
    experiment: str
    user_id: str
    unit_id: str | None
    """The id of the experiment's unit, which by default is the user id. Null if it is lacking."""
    at: Time
    group: str | None
    payload: Any
    reason: Reason
    config_version: int
    salt_fingerprint: str | None
    phase: int | None
    steps: list[Step]


def explain_decision(
    database: Database, key: str, user_id: str, attributes: Attributes, at: datetime | None = None
) -> Explanation:
    with database.read() as connection:
        experiment: Experiment | None = catalog.get(connection, Experiment, key)
        if at is None:
            at, version = datetime.now(UTC), records.state(connection).config_version
        else:
            document = history.document_at(connection, Experiment.kind, key, at)
            experiment = (
                catalog.required(catalog.parse(Experiment, key, document)) if document else None
            )
            version = history.version_at(connection, at)
    if experiment is None:
        decision = Decision(key, None, None, Reason.UNKNOWN_EXPERIMENT, version)
        steps = [Step("config", True, "The experiment did not exist in this store yet.")]
    else:
        compiled = compile_experiment(experiment.definition(), version)
        decision, steps = explain(compiled, user_id, attributes, at.timestamp())
    unit_id = unit_of(experiment.unit if experiment else USER_ID, user_id, attributes)
    return Explanation(**asdict(decision), user_id=user_id, unit_id=unit_id, at=at, steps=steps)


def explain_as_if_live(
    experiment: Experiment, user_id: str, attributes: Attributes
) -> tuple[Decision, list[Step]]:
    """The decision if the experiment were running, with no schedule."""
    live = {"status": "running", "winner": None, "start_at": None, "end_at": None}
    compiled = compile_experiment(experiment.model_copy(update=live).definition(), 0)
    return explain(compiled, user_id, attributes, time.time())
