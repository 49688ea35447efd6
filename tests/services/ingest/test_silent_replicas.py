from datetime import UTC, datetime, timedelta

import pytest

from assign.errors import Unavailable
from assign.services.health.backlog import Completeness, SilentReplica
from assign.services.ingest.exposure_exports import ExportRange, export_all


def test_an_export_without_a_cursor_names_a_silent_replica(sqlite_store, monkeypatch):
    worker, last_seen = sqlite_store.worker, datetime.now(UTC) - timedelta(minutes=1)
    silent = [SilentReplica(host="web-2", last_seen=last_seen)]
    found = Completeness(behind=False, silent_replicas=silent)
    monkeypatch.setattr(worker.backlog, "catch_up", lambda seconds: found)
    for wanted in ({}, {"after": 0}):
        with pytest.raises(Unavailable, match=r"web-2 has been silent since.*allow_behind=true"):
            export_all(worker, ExportRange(**wanted))
    for wanted in ({"after": 1}, {"until": 0}, {"allow_behind": True}):
        assert export_all(worker, ExportRange(**wanted)).completeness == found
