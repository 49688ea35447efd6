"""What a user would get from an experiment that is not live. Nothing is recorded."""

import time

from assign.engine import Attributes, Decision, compile_experiment
from assign.engine.explanation import Step, explain
from assign.services.records import Experiment


def explain_as_if_live(
    experiment: Experiment, user_id: str, attributes: Attributes
) -> tuple[Decision, list[Step]]:
    """The decision if the experiment were running, with no schedule."""
    live = {"status": "running", "winner": None, "start_at": None, "end_at": None}
    compiled = compile_experiment(experiment.model_copy(update=live).definition(), 0)
    return explain(compiled, user_id, attributes, time.time())
