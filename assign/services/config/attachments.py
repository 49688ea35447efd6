"""What ties experiments to their layers, holdouts and metrics."""

from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from pydantic import TypeAdapter, ValidationError

from assign.engine import ranges
from assign.engine.allocation import resize_in_layer
from assign.engine.hashing import BUCKETS, BUCKETS_PER_PERCENT, percent_to_buckets
from assign.engine.ranges import Ranges
from assign.engine.units import USER_ID
from assign.errors import Conflict, Invalid
from assign.services.config import catalog
from assign.services.config.catalog import RecordT, Unreadable
from assign.services.config.records import (
    Experiment,
    Holdout,
    HoldoutShare,
    Layer,
    LayerShare,
    Metric,
)
from assign.services.config.transaction import config_transaction
from assign.store.config import history, records
from assign.store.database import Connection, Database

_OVER = ("stopped", "archived")
_MAX_NAMED = 10


def attached(
    connection: Connection, experiment: Experiment, unsaved: Mapping[str, Experiment] | None = None
) -> Experiment:
    """With its buckets in its layer, and its holdout's current size.

    `unsaved` holds other experiments that change in the same transaction.
    """
    for index, metric in enumerate(experiment.metrics):
        if not records.get(connection, Metric.kind, metric.key):
            problem = f"no metric {metric.key!r}; create it first"
            raise Invalid(problem, field=f"metrics[{index}].key")
    update: dict[str, Any] = {"layer_share": None, "holdout_share": None}
    if experiment.layer:
        layer = _referenced(connection, Layer, experiment.layer, experiment.layer_share)
        _require_shared_unit(connection, experiment, layer, unsaved or {})
        update["layer_share"] = (
            _layer_share(connection, experiment, layer, unsaved or {})
            if layer
            else _share_of_unreadable_layer(experiment)
        )
    if experiment.holdout:
        copy = experiment.holdout_share
        if holdout := _referenced(connection, Holdout, experiment.holdout, copy):
            copy = HoldoutShare(salt=holdout.salt, traffic=holdout.traffic)
        _require_shared_unit(connection, experiment, holdout, unsaved or {})
        update["holdout_share"] = copy
    return experiment.model_copy(update=update)


def reattached(
    connection: Connection,
    before: Experiment,
    after: Experiment,
    now: datetime,
    unsaved: Mapping[str, Experiment] | None = None,
) -> Experiment:
    """Like `attached`. One that resumes on other buckets has other users, so a new phase."""
    after = attached(connection, after, unsaved)
    resumes = before.status in _OVER and after.status not in _OVER
    if not (resumes and after.layer_share and after.phase == before.phase):
        return after
    owned = after.layer_share.ranges
    served = next(iter(_served_before(connection, after, after.layer_share.salt)), [])
    if ranges.difference(ranges.take(served, ranges.size(owned)), owned):
        update = {"number": after.phase + 1, "cause": "reallocated", "started_at": now}
        phase = after.phases[-1].model_copy(update=update)
        return after.model_copy(update={"phases": [*after.phases, phase]})
    return after


def layer_ranges(member: Experiment | Unreadable) -> Ranges:
    """An unreadable member keeps its buckets, or all of them if it is unclear which it has."""
    if isinstance(member, Experiment):
        return member.layer_share.ranges if member.layer_share else []
    try:
        return TypeAdapter(Ranges).validate_python(member.document["layer_share"]["ranges"])
    except (LookupError, TypeError, ValidationError):
        return [(0, BUCKETS)]


def delete_unused(
    database: Database, actor: str, kind: type[Layer] | type[Holdout], key: str
) -> None:
    with config_transaction(database, actor) as transaction:
        record = catalog.get(transaction.connection, kind, key)
        if members := catalog.all_stored(transaction.connection, Experiment, **{kind.kind: key}):
            names = ", ".join(experiment.key for experiment in members)
            raise Conflict(f"{kind.kind} {key!r} is used by {names}", code="in_use")
        transaction.remove(record)


def shared_unit(record: Layer | Holdout, members: Iterable[Experiment | Unreadable]) -> str | None:
    """None while neither it nor any of its experiments names one."""
    units = (member.unit for member in members if isinstance(member, Experiment))
    return record.unit or next(units, None)


def member_units(connection: Connection, record: Layer | Holdout) -> dict[str, str]:
    """The unit of each of its experiments, readable or not."""
    members = {record.kind: record.key}
    documents = records.documents(connection, Experiment.kind, changed_after=0, **members)
    return {key: document.get("unit", USER_ID) for key, document in documents.items()}


def _require_shared_unit(
    connection: Connection,
    experiment: Experiment,
    record: Layer | Holdout | None,
    unsaved: Mapping[str, Experiment],
) -> None:
    """Hashed by two units, a layer would keep nobody apart, and a holdout nobody out."""
    if record is None:
        return
    stored = records.get(connection, Experiment.kind, experiment.key) or {}
    if (stored.get(record.kind), stored.get("unit", USER_ID)) == (record.key, experiment.unit):
        return  # Only one that joins is checked, so nothing here can stand in the way of a pause.
    units = {k: unit for k, unit in member_units(connection, record).items() if k not in unsaved}
    units |= {k: e.unit for k, e in unsaved.items() if getattr(e, record.kind) == record.key}
    units.pop(experiment.key, None)
    for unit in filter(None, [record.unit, *units.values()]):
        if unit != experiment.unit:
            raise Conflict(
                f"the experiments of {record.kind} {record.key!r} share the unit {unit}, and this "
                f"one's is {experiment.unit}",
                field=record.kind,
                code="unit_differs",
            )


def _layer_share(
    connection: Connection, experiment: Experiment, layer: Layer, unsaved: Mapping[str, Experiment]
) -> LayerShare:
    stored = catalog.all_stored(connection, Experiment, layer=layer.key)
    others = {member.key: member for member in [*stored, *unsaved.values()]}
    others.pop(experiment.key, None)
    held = {
        key: _kept(other, layer) for key, other in others.items() if isinstance(other, Experiment)
    }
    taken = [pair for theirs in held.values() for pair in theirs]
    owned, wanted = _kept(experiment, layer), _wanted(experiment)
    if not ranges.are_disjoint(owned + taken):
        raise Conflict(f"its buckets overlap others in layer {layer.key!r}", field="layer")
    if ranges.size(owned) == wanted:
        return LayerShare(salt=layer.salt, ranges=owned)
    for key in others.keys() - held.keys():
        held[key] = ranges.difference(layer_ranges(others[key]), owned + taken)
        taken += held[key]
    served = _served_before(connection, experiment, layer.salt)
    preferred = list(dict.fromkeys(pair for each in served for pair in each))
    try:
        return LayerShare(salt=layer.salt, ranges=resize_in_layer(owned, taken, wanted, preferred))
    except Conflict as full:
        full.message += _holders(others, held)
        raise


def _holders(members: Mapping[str, Experiment | Unreadable], held: Mapping[str, Ranges]) -> str:
    sizes = Counter({key: ranges.size(owned) for key, owned in held.items() if owned})
    states = {
        k: m.status if isinstance(m, Experiment) else "unreadable" for k, m in members.items()
    }
    text = ", ".join(
        f"{key} ({states[key]}, {size / BUCKETS_PER_PERCENT:g}%)"
        for key, size in sizes.most_common(_MAX_NAMED)
    )
    if len(sizes) > _MAX_NAMED:
        text += f", and {len(sizes) - _MAX_NAMED} more"
    if any(states[key] == "stopped" for key in sizes):
        text += ". A stopped experiment can free its share, or be archived"
    return f". The rest is held by {text}"


def _share_of_unreadable_layer(experiment: Experiment) -> LayerShare:
    share, wanted = experiment.layer_share, _wanted(experiment)
    if not share or ranges.size(share.ranges) < wanted:
        message = f"cannot grow, as layer {experiment.layer!r} is unreadable"
        raise Conflict(message, field="traffic", code="unreadable_record")
    return LayerShare(salt=share.salt, ranges=ranges.take(share.ranges, wanted))


def _served_before(connection: Connection, experiment: Experiment, salt: str) -> list[Ranges]:
    """The layer's buckets that each running revision of this phase had, newest first."""
    served = []
    for *_, document in history.revisions(connection, [experiment.key]):
        past = catalog.parse(Experiment, experiment.key, document | {"overrides": []})
        if isinstance(past, Experiment) and (past.status, past.phase) == (
            "running",
            experiment.phase,
        ):
            share = past.layer_share
            if share and share.salt == salt and share.ranges:
                served.append(share.ranges)
    return served[::-1]


def _wanted(experiment: Experiment) -> int:
    """A stopped experiment that gave up its buckets takes none until it runs again."""
    share = experiment.layer_share
    has_freed = experiment.status == "stopped" and share is not None and not share.ranges
    if has_freed or experiment.status == "archived":
        return 0
    return percent_to_buckets(experiment.traffic)


def _kept(experiment: Experiment, layer: Layer) -> Ranges:
    share = experiment.layer_share
    if experiment.layer != layer.key or not share or share.salt != layer.salt:
        return []
    return ranges.take(share.ranges, _wanted(experiment))


def _referenced(
    connection: Connection, kind: type[RecordT], key: str, copy: LayerShare | HoldoutShare | None
) -> RecordT | None:
    """None if it is unreadable, but the experiment has its own copy to go on with."""
    found = catalog.stored(connection, kind, key)
    if found is None:
        raise Invalid(f"no {kind.kind} {key!r}; create it first", field=kind.kind)
    if isinstance(found, Unreadable) and copy and copy.salt == found.document.get("salt"):
        return None
    return catalog.required(found)
