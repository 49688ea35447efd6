"""Who may do what."""

from enum import StrEnum
from typing import Literal, get_args

Role = Literal["admin", "editor", "reviewer", "service", "browser"]
ROLES: tuple[Role, ...] = get_args(Role)


class Permission(StrEnum):
    DECIDE = "ask for decisions and send exposures and events"
    READ = "read experiments, history and samples"
    REVIEW = "review samples"
    EDIT = "change experiments"
    ADMINISTER = "manage tokens, people and the store's settings, or erase users"


# A service never gets READ: with a sampler's seed it could choose ids that dodge review.
# A browser gets nothing here: its calls have handlers of their own, in `assign.api.browsers`.
PERMITTED_ROLES: dict[Permission, tuple[Role, ...]] = {
    Permission.DECIDE: ("admin", "editor", "service"),
    Permission.READ: ("admin", "editor", "reviewer"),
    Permission.REVIEW: ("admin", "editor", "reviewer"),
    Permission.EDIT: ("admin", "editor"),
    Permission.ADMINISTER: ("admin",),
}
