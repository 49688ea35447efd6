"""Takes an erased user's id out of the config in force, without letting them into a treatment."""

from datetime import datetime
from hashlib import sha256
from typing import Any

from assign.audit.events.redaction import listed_values, pseudonym, qualified, renamed
from assign.engine.units import USER_ID
from assign.engine.user_ids import seal
from assign.errors import Conflict
from assign.services.config.records import Experiment
from assign.store.config.records import Document
from assign.store.data import erasures
from assign.store.database import Connection


def refuse_erased(connection: Connection, before: Document | None, after: Document) -> None:
    """Or an old export, or a form that was open, would put an erased id back."""
    added = listed_values(after) - (listed_values(before) if before else set())
    units = {USER_ID, after.get("unit", USER_ID)}
    erased = [(id, unit) for unit in units for id in erasures.among(connection, added, unit)]
    for user_id, unit in sorted(erased):
        if renamed(after, user_id, "", unit) != after:
            raise Conflict(
                f"{after['key']!r} names {user_id!r}, who was erased. Take the id out, or start "
                "from the present config, which still keeps out whoever was kept out",
                code="erased_user",
            )


def without_id(
    experiment: Experiment, user_id: str, store_id: str, now: datetime, unit: str
) -> Experiment:
    """What kept the user out, or in the control, now holds their sealed id. The rest forgets them.

    Sealing is kept for those cases because an older SDK cannot decide an experiment that has it.
    """
    document, salt = experiment.document(), sha256(store_id.encode()).hexdigest()[:16]

    def rewritten(condition: dict[str, Any]) -> dict[str, Any]:
        if "op" not in condition:
            return {joint: list(map(rewritten, parts)) for joint, parts in condition.items()}
        test = condition["op"].rpartition(".")[2]
        text = user_id.lower() if test.endswith("any_case") else user_id
        excludes = test.startswith("not_") or test == "ne"
        name = seal(salt, text) if excludes else pseudonym(store_id, qualified(unit, user_id))
        alone = document | {"overrides": [], "targeting": [condition]}
        return dict(renamed(alone, user_id, name, unit)["targeting"][0])

    keys = [group.key for group in experiment.groups]
    control = experiment.control or next((key for key in keys if key.lower() == "control"), keys[0])
    overrides = {each.user_id: each for each in experiment.overrides}
    own = overrides.pop(user_id, None) if unit in (USER_ID, experiment.unit) else None
    if own and own.group == control and not (own.expires_at and own.expires_at <= now):
        sealed = seal(salt, user_id)
        overrides[sealed] = own.model_copy(update={"user_id": sealed})
    targeting = list(map(rewritten, document["targeting"]))
    changes = {"overrides": list(overrides.values()), "targeting": targeting}
    return Experiment.model_validate(document | changes)
