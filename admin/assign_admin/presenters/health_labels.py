"""An experiment's health, in a word."""

from typing import NamedTuple

from assign.services.health.checks import Health, HealthSummary
from assign_admin.presenters.formats import percent

# An experiment is called healthy only once the loss of this part of a group would show.
HEALTHY_UNSEEN_LOSS = 0.1


class HealthLabel(NamedTuple):
    text: str
    tone: str
    symbol: str


def health_label(health: Health | HealthSummary) -> HealthLabel:
    """The worst finding."""
    if health.mismatches:
        return HealthLabel("Mismatches", "bad", "alert")
    if health.srm.alarm:
        return HealthLabel("Uneven split", "bad", "alert")
    if health.users_in_several_groups:
        return HealthLabel("Mixed groups", "warn", "alert")
    if health.refused_reports:
        return HealthLabel("Refused reports", "warn", "alert")
    if health.set_aside_exposures or health.dropped_exposures_in_phase:
        return HealthLabel("Lost exposures", "warn", "alert")
    if health.has_too_old_clients:
        return HealthLabel("Old clients", "warn", "alert")
    if health.behind or health.silent_replicas:
        return HealthLabel("Counts behind", "warn", "alert")
    if any(health.users.values()):
        if health.unseen_loss > HEALTHY_UNSEEN_LOSS:
            return HealthLabel("Too early to tell", "plain", "dash")
        return HealthLabel("Healthy", "good", "check")
    return HealthLabel("No users yet", "plain", "dash")


def unseen_loss(health: HealthSummary, units: str = "users") -> str:
    if health.unseen_loss == 1:
        return "Even the loss of a whole group might not raise an alarm yet."
    loss = percent(100 * health.unseen_loss)
    return f"A group could still have lost up to {loss} of its {units} without an alarm."
