"""Spooled exposures can outlive a restore that loses the phase in which they were decided."""

import structlog

from assign.services import catalog
from assign.services.audit.counting import Findings
from assign.services.records import Experiment
from assign.store import history
from assign.store.database import Connection

log = structlog.get_logger()


def drop_lost_phases(connection: Connection, findings: Findings) -> None:
    """They would be counted in the next phase, or experiment, to take that number or key."""
    versions = {version or 0 for each in findings.sightings.values() for _, version in each}
    lost = {version for version in versions if not history.has_version(connection, version)}
    if not lost:
        return
    for (key, phase), sightings in findings.sightings.items():
        experiment = catalog.find(connection, Experiment, key)
        own = experiment.phases[phase - 1 : phase] if experiment else []
        for group, version in list(sightings):
            # A version is a time in milliseconds. A phase that is older was in the backup.
            if version in lost and not (own and own[0].started_at.timestamp() * 1000 < version):
                users = sightings.pop((group, version))
                log.warning(
                    "exposures_of_lost_phase", experiment=key, phase=phase, users=len(users)
                )
