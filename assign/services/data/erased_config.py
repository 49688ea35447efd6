"""Takes an erased id out of config, history and proposals, and lets nobody into a treatment."""

import json
from datetime import datetime
from functools import partial
from hashlib import sha256
from typing import Any

from assign.audit.events.redaction import (
    PROSE_FIELDS,
    pseudonym,
    qualified,
    redacted,
    renamed,
)
from assign.engine.units import USER_ID
from assign.engine.user_ids import seal
from assign.services.config import catalog
from assign.services.config.records import Experiment, Holdout, Layer, Metric, Record
from assign.services.config.transaction import Transaction
from assign.store.config import history, proposals
from assign.store.config import records as config_records
from assign.store.config.records import Document
from assign.store.data import user_data
from assign.store.results import figures


def erase_from_config(transaction: Transaction, user_id: str, name: str, unit: str) -> list[str]:
    connection, spelling = transaction.connection, json.dumps(user_id)[1:-1]
    for key in sorted(set(history.mentioning(connection, Experiment.kind, spelling).values())):
        stored = config_records.get(connection, Experiment.kind, key)
        if stored and _without(stored, user_id, name, unit) != stored:
            current = catalog.get(connection, Experiment, key)
            cleared = _in_force_without(
                current, user_id, transaction.store_id, transaction.time, unit
            )
            prose = _redacted_prose(cleared.document(), user_id)
            transaction.replace(current, cleared.model_copy(update=prose))
    for kind in (Layer, Holdout, Metric):
        _erase_from_shared(transaction, kind, user_id, name, unit)
    cleared_figures = partial(_figures_without, user_id=user_id, name=name, unit=unit)
    figures.rewrite_figures(connection, _compact_json(user_id)[1:-1], cleared_figures)
    keys, about_user = _erase_from_proposals(transaction, user_id, name, unit), []
    for id, key in history.mentioning(connection, Experiment.kind, spelling).items():
        documents = history.documents(connection, id)
        before, after = (each and _without(each, user_id, name, unit) for each in documents)
        if [before, after] != documents:
            history.rewrite(connection, id, before, after)
            keys.add(key)
            if _mentions(before, name) != _mentions(after, name):
                about_user.append(id)
    user_data.redact_reasons(connection, user_id, about_user)
    return sorted(keys)


def _erase_from_shared(
    transaction: Transaction, kind: type[Record], user_id: str, name: str, unit: str
) -> None:
    connection = transaction.connection
    cleared = partial(_shared_without, user_id=user_id, name=name, unit=unit)
    for record in catalog.every(connection, kind):
        transaction.replace(record, kind.model_validate(cleared(record.document())))
    for id in history.mentioning(connection, kind.kind, json.dumps(user_id)[1:-1]):
        sides = history.documents(connection, id)
        history.rewrite(connection, id, *(side and cleared(side) for side in sides))


def _erase_from_proposals(transaction: Transaction, user_id: str, name: str, unit: str) -> set[str]:
    """Gives the experiments concerned. What is left is not what was proposed, so it is stale."""

    def cleared(edit: Document) -> Document:
        clear = _without if edit["kind"] == Experiment.kind else _shared_without
        sides = (side for side in ("before", "after") if edit[side])
        return edit | {side: clear(edit[side], user_id, name, unit) for side in sides}

    connection, keys = transaction.connection, set()
    for row in proposals.mentioning(connection, json.dumps(user_id)[1:-1]):
        edits = list(map(cleared, row["edits"]))
        if changed := [edit for edit in edits if edit not in row["edits"]]:
            prose = {field: redacted(row[field], user_id) for field in ("reason", "note")}
            proposals.rewrite(connection, row["id"], edits=edits, **prose)
            note = "it named a user who was erased"
            proposals.close(connection, row["id"], "stale", transaction.time, None, note)
            keys |= {edit["key"] for edit in changed if edit["kind"] == Experiment.kind}
    return keys


def _shared_without(document: Document, user_id: str, name: str, unit: str) -> Document:
    """A layer, a holdout or a metric."""
    if filters := document.get("filters"):  # A metric's may list ids, as targeting does.
        listing = _without({"overrides": [], "targeting": filters}, user_id, name, unit)
        document = document | {"filters": listing.get("targeting", listing)}
    return document | _redacted_prose(document, user_id)


def _figures_without(text: str, user_id: str, name: str, unit: str) -> str:
    """Results quote their metrics' names, and the filters that were edited after the start."""
    found, prose = json.loads(text), partial(redacted, user_id=user_id, is_related=False)
    for change in found["plan"]["changes"]:
        for side in ("before", "after") if change["field"] == "filters" else ():
            metric = _shared_without({"filters": change[side]}, user_id, name, unit)
            change[side] = metric["filters"]
    for metric in found["metrics"]:
        metric["name"] = prose(metric["name"])
    sentences = {"sentence": prose(found["sentence"]), "notes": list(map(prose, found["notes"]))}
    return _compact_json(found | sentences)


def _compact_json(value: object) -> str:
    """As stored figures are spelt."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _without(experiment: Document, user_id: str, name: str, unit: str) -> Document:
    try:
        return renamed(experiment, user_id, name, unit) | _redacted_prose(experiment, user_id)
    except (LookupError, TypeError, AttributeError):  # It is damaged, so it is taken as text.
        text = experiment.get("damaged_json") or json.dumps(experiment)
        cleared = redacted(text, json.dumps(user_id)[1:-1])
        return experiment if cleared == text else {"damaged_json": cleared}


def _redacted_prose(record: Document, user_id: str) -> dict[str, str]:
    return {
        f: redacted(record[f], user_id, is_related=False) for f in PROSE_FIELDS if record.get(f)
    }


def _mentions(document: Document | None, name: str) -> list[object]:
    """The overrides and conditions that name the user."""
    lists = (document.get(field) or [] for field in ("overrides", "targeting") if document)
    return [item for items in lists for item in items if name in json.dumps(item)]


def _in_force_without(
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
