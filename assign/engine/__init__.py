"""The decision: a pure function of a config snapshot, a user id, attributes and a time.

Nothing here does I/O or reads a clock. The server, the SDK, bulk jobs and `explain` all call it.
"""

from assign.engine.decision import Decision, Reason
from assign.engine.definition import Attributes, ConfigDocument, Definition
from assign.engine.evaluation import CompiledExperiment, compile_experiment
from assign.engine.snapshot import Snapshot

__all__ = [
    "Attributes",
    "CompiledExperiment",
    "ConfigDocument",
    "Decision",
    "Definition",
    "Reason",
    "Snapshot",
    "compile_experiment",
]
