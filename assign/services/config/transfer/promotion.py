"""One experiment's settings, as a file that another store can apply.

It has no salts, buckets or seeds, so each store keeps its own and nobody is reshuffled.
"""

from assign.services.config import catalog
from assign.services.config.records import Experiment, Holdout, Layer, Metric
from assign.services.config.settings.experiment_settings import ExperimentSettings
from assign.services.config.settings.metric_settings import MetricSettings
from assign.services.config.transfer.config_files import ConfigFile
from assign.services.config.transfer.experiment_entries import Entry
from assign.store.database import Connection, Database


def export_experiment(database: Database, key: str) -> ConfigFile:
    with database.read() as connection:
        experiment = catalog.get(connection, Experiment, key)
        keys = [metric.key for metric in experiment.metrics]
        keys += [part for each in keys for part in catalog.get(connection, Metric, each).parts]
        metrics = [catalog.get(connection, Metric, each) for each in sorted(set(keys))]
        fields = {"key", *MetricSettings.model_fields}
        return ConfigFile(
            format=1,
            layers=_shared(connection, Layer, experiment.layer),
            holdouts=_shared(connection, Holdout, experiment.holdout),
            metrics=[metric.model_dump(mode="json", include=fields) for metric in metrics],
            experiments=[_settings(experiment)],
        )


def _settings(experiment: Experiment) -> Entry:
    """Every one is spelt out, so that what was cleared here is cleared there."""
    entry: Entry = {"key": experiment.key} | experiment.model_dump(
        mode="json", include=set(ExperimentSettings.model_fields)
    )
    for sampler in entry["samplers"]:
        del sampler["seed"], sampler["created_at"]
    if experiment.ramp_plan:  # Each store's plan goes at its own pace.
        del entry["traffic"]
    # Left out, these two would be chosen anew, and the experiment could decide differently there.
    entry["meanings"] = experiment.meanings or []
    if experiment.winner:
        entry["winner_for"] = experiment.winner_for or "everyone"
    # Created from settings alone, it would lose the other system's hash and namespace.
    return entry | ({"only": "change"} if experiment.origin else {})


def _shared(connection: Connection, kind: type[Layer | Holdout], key: str | None) -> list[Entry]:
    """One that the other store has is left alone, as other experiments depend on it."""
    if key is None:
        return []
    record = catalog.get(connection, kind, key)
    fields = {"key", "description", "unit", "traffic"}
    return [record.model_dump(mode="json", include=fields) | {"only": "create"}]
