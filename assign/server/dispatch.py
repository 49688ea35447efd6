"""Which endpoint a request is for, and where its answer is counted."""

import re
from bisect import bisect_left
from dataclasses import dataclass

from assign.api.endpoints import MAX_BODY_BYTES, Endpoint
from assign.server.counters import Counters

LATENCY_BOUNDS = (0.0001, 0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0)
# Any other status is counted with the first of its hundred.
_STATUSES = (200, 201, 204, 300, 304, 400, 401, 403, 404, 408, 409, 413, 422, 429, 500, 503)


@dataclass(slots=True)
class Route:
    """Its name is a declared path and never a requested one, so labels are bounded."""

    endpoint: Endpoint | None
    max_body_bytes: int
    _counters: Counters
    _statuses: dict[int, int]
    _first_bucket: int
    _seconds: int

    @classmethod
    def declare(cls, counters: Counters, name: str, endpoint: Endpoint | None = None) -> "Route":
        statuses = {status: counters.cell("requests", name, str(status)) for status in _STATUSES}
        buckets = [counters.cell("latency", name, str(le)) for le in (*LATENCY_BOUNDS, "+Inf")]
        limit = endpoint.max_body_bytes if endpoint else MAX_BODY_BYTES
        return cls(endpoint, limit, counters, statuses, buckets[0], counters.cell("seconds", name))

    def count(self, status: int, seconds: float) -> None:
        cells = self._counters.cells
        cells[self._statuses.get(status) or self._statuses[status // 100 * 100]] += 1
        cells[self._first_bucket + bisect_left(LATENCY_BOUNDS, seconds)] += 1
        cells[self._seconds] += seconds


class Routes:
    def __init__(self, counters: Counters, endpoints: list[Endpoint]) -> None:
        self._fixed: dict[tuple[str, str], Route] = {}
        self._patterns: list[tuple[str, re.Pattern[str], Route]] = []
        self._admin, self._other = (
            Route.declare(counters, "admin"),
            Route.declare(counters, "other"),
        )
        for endpoint in sorted(endpoints, key=lambda endpoint: not endpoint.inline):
            route = Route.declare(counters, f"{endpoint.method} {endpoint.path}", endpoint)
            for method in ("GET", "HEAD") if endpoint.method == "GET" else (endpoint.method,):
                if "{" in endpoint.path:
                    hole = "[^/]*" if endpoint.inline else "[^/]+"
                    pattern = re.compile(re.sub(r"{\w+}", hole, endpoint.path))
                    self._patterns.append((method, pattern, route))
                else:
                    self._fixed[method, endpoint.path] = route

    def find(self, method: str, path: str) -> Route:
        if found := self._fixed.get((method, path)):
            return found
        for wanted, pattern, route in self._patterns:
            if method == wanted and pattern.fullmatch(path):
                return route
        return self._admin if path.startswith("/admin") else self._other
