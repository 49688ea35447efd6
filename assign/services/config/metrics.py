"""Metrics, which are defined once and used by many experiments."""

from collections import defaultdict
from typing import Any

from pydantic import ConfigDict, Field

from assign.errors import Conflict, Invalid
from assign.services.config import catalog
from assign.services.config.records import Experiment, Metric
from assign.services.config.settings.experiment_settings import without_defaults
from assign.services.config.settings.metric_settings import Measure, MetricSettings
from assign.services.config.transaction import config_transaction
from assign.services.fields import Count, Key, Prose, validate
from assign.store.config import records
from assign.store.database import Connection, Database

_PARTS = ("numerator", "denominator")


class NewMetric(MetricSettings):
    key: Key
    reason: Prose = ""
    """Why, for the history."""


class MetricChange(MetricSettings):
    """A field that is left out keeps its value."""

    model_config = ConfigDict(json_schema_extra=without_defaults)

    measure: Measure = Field(default="conversion", alias="kind")
    revision: Count
    reason: Prose = ""
    """Why, for the history."""


class MetricUse(Metric):
    experiments: list[str]
    ratios: list[str]
    """The metrics that have it as their numerator or denominator."""


def get_metric(database: Database, key: str) -> MetricUse:
    with database.read() as connection:
        return _Uses(connection).of(catalog.get(connection, Metric, key))


def list_metrics(database: Database) -> list[MetricUse]:
    with database.read() as connection:
        return list(map(_Uses(connection).of, catalog.every(connection, Metric)))


def create_metric(database: Database, actor: str, new: NewMetric) -> MetricUse:
    with config_transaction(database, actor, new.reason) as transaction:
        metric = checked(new.model_dump(exclude={"reason"}) | transaction.stamps())
        transaction.add(metric)
        check_ratios(transaction.connection, metric)
        return _Uses(transaction.connection).of(metric)


def change_metric(database: Database, actor: str, key: str, change: MetricChange) -> MetricUse:
    with config_transaction(database, actor, change.reason) as transaction:
        before = transaction.at_revision(Metric, key, change.revision)
        given = change.model_dump(exclude_unset=True, exclude={"reason"})
        after = transaction.replace(before, checked(before.document() | given))
        check_ratios(transaction.connection, after)
        return _Uses(transaction.connection).of(after)


def delete_metric(database: Database, actor: str, key: str) -> None:
    with config_transaction(database, actor) as transaction:
        metric = catalog.get(transaction.connection, Metric, key)
        use = _Uses(transaction.connection).of(metric)
        if names := ", ".join(use.experiments + use.ratios):
            raise Conflict(f"metric {key!r} is used by {names}", code="in_use")
        transaction.remove(metric)


def checked(document: dict[str, Any]) -> Metric:
    metric = validate(Metric, document)
    metric.check()
    return metric


def check_ratios(connection: Connection, saved: Metric) -> None:
    """A ratio's parts exist and are no ratios. Call it once the whole change is written."""
    if not saved.is_ratio:
        return
    for field, key in zip(_PARTS, saved.parts, strict=True):
        part = catalog.stored(connection, Metric, key)
        if part is None:
            raise Invalid(f"no metric {key!r}; create it first", field=field)
        if isinstance(part, Metric) and part.is_ratio:
            raise Invalid(f"{key!r} is a ratio; use a conversion, count or sum", field=field)
        if users := records.documents(
            connection, Metric.kind, changed_after=0, **{field: saved.key}
        ):
            problem = f"cannot be a ratio, as it is the {field} of {', '.join(users)}"
            raise Invalid(problem, field="kind")


class _Uses:
    """From the documents as stored, so that a record which this release cannot read counts too."""

    def __init__(self, connection: Connection) -> None:
        self._experiments: defaultdict[str, list[str]] = defaultdict(list)
        self._ratios: defaultdict[str, list[str]] = defaultdict(list)
        for key, document in records.documents(connection, Experiment.kind).items():
            named = document.get("metrics")
            for each in named if isinstance(named, list) else ():
                if isinstance(each, dict):
                    self._experiments[str(each.get("key"))].append(key)
        for key, document in records.documents(connection, Metric.kind).items():
            for part in filter(None, map(document.get, _PARTS)):
                self._ratios[str(part)].append(key)

    def of(self, metric: Metric) -> MetricUse:
        uses = {"experiments": self._experiments[metric.key], "ratios": self._ratios[metric.key]}
        return MetricUse.model_validate(metric.document() | uses)
