"""Fills a new store, through the services that real traffic goes through."""

from datetime import UTC, datetime

from assign.audit.events import MAX_BATCH
from assign.cli.demo.draws import freeze_draws
from assign.cli.demo.history import ACTOR, save_history
from assign.cli.demo.traffic import ANDROID, WEB, Traffic
from assign.services.audit.exposures import report_exposures
from assign.services.audit.ingest import ingest_events
from assign.services.tokens import NewToken, create_token
from assign.services.worker import Worker


def fill(worker: Worker) -> None:
    now = datetime.now(UTC)
    traffic = Traffic(save_history(worker.database, now), now)
    for name in (WEB, ANDROID):
        token = create_token(worker.database, ACTOR, NewToken(name=name, role="service"))
        worker.config.refresh()
        for send, records in (report_exposures, traffic.exposures), (ingest_events, traffic.events):
            for start in range(0, len(records[name]), MAX_BATCH):
                receipt = send(worker, token, records[name][start : start + MAX_BATCH])
                assert not receipt.rejected, receipt.rejected[0]
    freeze_draws(worker.database)
