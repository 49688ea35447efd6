"""One version of the whole config."""

from assign.engine.decision import Decision, Reason
from assign.engine.definition import CONFIG_FORMAT, Attributes, ConfigDocument
from assign.engine.evaluation import Build, CompiledExperiment, compile_experiment
from assign.errors import Invalid


class Snapshot:
    """Never changes: a new config is a new snapshot, swapped in whole.

    An experiment is compiled when first asked for, so a swap is cheap however many there are.
    """

    def __init__(self, document: ConfigDocument, build: Build = Decision) -> None:
        if document["format"] != CONFIG_FORMAT:
            raise Invalid(f"config format {document['format']!r} needs a newer release of assign")
        self.document = document
        self._build = build
        self.config_version = document["config_version"]
        self.definitions = {definition["key"]: definition for definition in document["experiments"]}
        self._compiled: dict[str, CompiledExperiment] = {}

    def experiment(self, key: str) -> CompiledExperiment | None:
        compiled = self._compiled.get(key)
        if compiled is None and key in self.definitions:
            compiled = compile_experiment(self.definitions[key], self.config_version, self._build)
            self._compiled[key] = compiled
        return compiled

    def decide(self, key: str, user_id: str, attributes: Attributes, now: float) -> Decision:
        """`user_id` comes from `user_id_text`; `now` is in seconds since the Unix epoch."""
        compiled = self._compiled.get(key) or self.experiment(key)
        if compiled is None:
            return Decision(key, None, None, Reason.UNKNOWN_EXPERIMENT, self.config_version)
        return compiled.decide(user_id, attributes, now)
