from assign.api.endpoints import Call, Router
from assign.services.access.roles import Permission
from assign.services.config import metrics
from assign.services.config.catalog import Unreadable, list_unreadable
from assign.services.config.metrics import MetricChange, MetricUse, NewMetric
from assign.services.config.records import Metric
from assign.services.fields import Model

route = Router("Metrics")


class MetricList(Model):
    metrics: list[MetricUse]
    unreadable: list[Unreadable]


@route("GET /v1/metrics", Permission.READ)
def list_metrics(call: Call) -> MetricList:
    """Every metric, with the experiments and ratios that use it."""
    return MetricList(
        metrics=metrics.list_metrics(call.database),
        unreadable=list_unreadable(call.database, Metric),
    )


@route("POST /v1/metrics", Permission.EDIT, status=201)
def create_metric(call: Call, body: NewMetric) -> MetricUse:
    """Create a metric."""
    return metrics.create_metric(call.database, call.actor, body)


@route("GET /v1/metrics/{key}", Permission.READ)
def get_metric(call: Call, key: str) -> MetricUse:
    """One metric."""
    return metrics.get_metric(call.database, key)


@route("PATCH /v1/metrics/{key}", Permission.EDIT, may_wait=True)
def change_metric(call: Call, key: str, body: MetricChange) -> MetricUse:
    """Change a metric, for every experiment that uses it."""
    return metrics.change_metric(call.database, call.actor, key, body)


@route("DELETE /v1/metrics/{key}", Permission.EDIT, status=204)
def delete_metric(call: Call, key: str) -> None:
    """Delete a metric that no experiment or ratio uses."""
    metrics.delete_metric(call.database, call.actor, key)
