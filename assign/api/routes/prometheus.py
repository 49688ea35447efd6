"""This server's state, for Prometheus."""

from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate
from typing import NamedTuple

from flask import Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)

from assign.api.endpoints import Call, Router
from assign.errors import Unavailable
from assign.server.counters import Counters
from assign.server.worker import Worker
from assign.services.access.roles import Permission
from assign.services.health.checks import HealthSummary, summarise_health

MAX_EXPERIMENTS = 200
HEALTH_SECONDS = 2

route = Router("Health checks")

_health_reader = ThreadPoolExecutor(1, thread_name_prefix="health")


class _Scrape(NamedTuple):
    families: list[Metric]

    def collect(self) -> list[Metric]:
        return self.families


@route(
    "GET /metrics",
    Permission.READ,
    responses={"200": {"description": "Prometheus text", "content": {"text/plain": {}}}},
)
def get_metrics(call: Call) -> Response:
    """Metrics of all this server's workers. They are served in a database outage too."""
    worker = call.worker
    families = [*_traffic(worker.counters), *_state(worker), *_experiments(worker)]
    return Response(generate_latest(_Scrape(families)), content_type=CONTENT_TYPE_PLAIN_0_0_4)


def _traffic(counters: Counters) -> Iterator[Metric]:
    families = [
        ("decisions", "decisions", "Decisions answered", ["reason"]),
        ("ingested", "ingested", "Items of committed batches, repeats too", ["kind", "outcome"]),
        ("dropped", "exposures_dropped", "Exposures with no room on disk or in memory", []),
        ("set_aside", "spool_lines_set_aside", "Lines that could not be stored", []),
        ("requests", "requests", "HTTP requests", ["route", "status"]),
    ]
    for series, name, meaning, label_names in families:
        counter = CounterMetricFamily(f"assign_{name}", meaning, labels=label_names)
        for labels, total in counters.totals(series):
            if total or series != "requests":
                counter.add_metric(labels, total)
        yield counter
    latency = HistogramMetricFamily(
        "assign_request_duration_seconds", "From the headers to the answer", labels=["route"]
    )
    buckets: dict[str, dict[str, float]] = defaultdict(dict)
    for (name, bound), count in counters.totals("latency"):
        buckets[name][bound] = count
    for (name,), seconds in counters.totals("seconds"):
        if seconds:
            cumulative = zip(buckets[name], accumulate(buckets[name].values()), strict=True)
            latency.add_metric([name], list(cumulative), seconds)
    yield latency


def _state(worker: Worker) -> Iterator[Metric]:
    workers, age, version, held = worker.readiness.of_all_workers()
    yield _gauge("workers", "Worker processes that are serving", workers)
    yield _gauge("config_age_seconds", "Since the store confirmed the stalest config", age)
    yield _gauge("config_version", "The oldest that a worker serves", version)
    yield _gauge("spool_bytes", "Exposures waiting on disk", worker.exposures.disk_bytes)
    yield _gauge("spool_memory_bytes", "Exposures waiting in memory, as the disk failed", held)
    yield _gauge("database_up", "1 if the last transaction worked", worker.database.is_answering)
    notice = GaugeMetricFamily("assign_store_notice", "1 after a change of store", labels=["kind"])
    if current := worker.config.notice:
        notice.add_metric([current.kind], 1)
    yield notice


def _experiments(worker: Worker) -> Iterator[Metric]:
    """Left out, and not reported as zero, while the store cannot say."""
    running = [e for e in worker.config.current.experiments.values() if e.status == "running"]
    reading = _health_reader.submit(summarise_health, worker, running)
    try:
        health = reading.result(HEALTH_SECONDS)
    except (Unavailable, TimeoutError):
        reading.cancel()
        return
    alarms = sum(summary.srm.alarm for summary in health.values())
    yield _gauge("experiments_running", "Running experiments", len(health))
    yield _gauge("srm_alarms", "Running experiments with a sample ratio mismatch", alarms)
    srm, mismatches, refused, users = (
        GaugeMetricFamily(f"assign_experiment_{name}", meaning, labels=["experiment"])
        for name, meaning in (
            ("srm_alarm", "1 if the current phase has a sample ratio mismatch"),
            ("mismatches", "Reports in this phase that differ from the central salt"),
            ("refused_reports", "Exposures and events of services that were refused in this phase"),
            ("users", "Distinct exposed users in this phase"),
        )
    )
    for key in sorted(health, key=lambda key: _concern(health[key]))[-MAX_EXPERIMENTS:]:
        srm.add_metric([key], health[key].srm.alarm)
        mismatches.add_metric([key], health[key].mismatches)
        refused.add_metric([key], health[key].refused_from_services)
        users.add_metric([key], sum(health[key].users.values()))
    yield from (srm, mismatches, refused, users)


def _concern(health: HealthSummary) -> tuple[bool, int, int]:
    faults = health.mismatches + health.refused_from_services
    return health.srm.alarm, faults, sum(health.users.values())


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"assign_{name}", meaning, value)
