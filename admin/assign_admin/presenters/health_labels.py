"""An experiment's health, in a word."""

from assign.services.health.checks import Health, HealthSummary
from assign_admin.presenters.formats import Badge, percent

# An experiment is called healthy only once the loss of this part of a group would show.
HEALTHY_UNSEEN_LOSS = 0.1


def health_label(health: Health | HealthSummary) -> Badge:
    """The worst finding."""
    if health.mismatches:
        return Badge("Mismatches", "bad", "alert")
    if health.srm.alarm:
        return Badge("Uneven split", "bad", "alert")
    if health.users_in_several_groups:
        return Badge("Mixed groups", "warn", "alert")
    if health.refused_reports:
        return Badge("Refused reports", "warn", "alert")
    if health.set_aside_exposures or health.dropped_exposures_in_phase:
        return Badge("Lost exposures", "warn", "alert")
    if health.has_too_old_clients:
        return Badge("Old clients", "warn", "alert")
    if health.behind or health.silent_replicas:
        return Badge("Counts behind", "warn", "alert")
    if any(health.users.values()):
        if health.unseen_loss > HEALTHY_UNSEEN_LOSS:
            return Badge("Too early to tell", "plain", "dash")
        return Badge("Healthy", "good", "check")
    return Badge("No users yet", "plain", "dash")


def unseen_loss(health: HealthSummary, units: str = "users") -> str:
    if health.unseen_loss == 1:
        return "Even the loss of a whole group might not raise an alarm yet."
    loss = percent(100 * health.unseen_loss)
    return f"A group could still have lost up to {loss} of its {units} without an alarm."
