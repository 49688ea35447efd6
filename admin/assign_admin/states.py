"""An experiment's health, in a word."""

from typing import NamedTuple

from assign.services.audit.health import Health, HealthSummary


class Verdict(NamedTuple):
    text: str
    tone: str
    symbol: str


def health_verdict(health: Health | HealthSummary) -> Verdict:
    """The worst finding."""
    if health.mismatches:
        return Verdict("Mismatches", "bad", "alert")
    if health.srm.alarm:
        return Verdict("Uneven split", "bad", "alert")
    if health.users_in_several_groups:
        return Verdict("Mixed groups", "warn", "alert")
    if any(health.users.values()):
        return Verdict("Healthy", "good", "check")
    return Verdict("No users yet", "plain", "dash")
