"""The exposures of an export in any of its formats, or of a log of those that were sent."""

from collections.abc import Callable, Iterator
from typing import Any

from assign.audit.events.event import read_time
from assign.audit.events.replay import LoggedExposure
from assign.engine.units import USER_ID, unit_of
from assign.engine.user_ids import user_id_text
from assign.errors import Invalid
from assign.files.cells import as_texts
from assign.files.read.batch import Batch
from assign.files.read.columns import matching_columns, missing_column
from assign.files.read.ids import as_exported
from assign.files.replay.events import cells_of, json_in, time_in

_READERS: dict[str, Callable[[str], object]] = {
    "experiment": str,
    "holdout": str,
    "group": str,
    "time": time_in,
    "counts_from": time_in,
    "phase": json_in,
    "config_version": json_in,
    "cursor": json_in,
    "attributes": json_in,
}


def read_exposures(batch: Batch, experiment: str, unit: str) -> Iterator[LoggedExposure]:
    """Those of one experiment. A row that is no exposure is refused, as it could hide one."""
    rows = _json_rows(batch) if batch.source.format == "jsonl" else _table_rows(batch, unit)
    for row, fields in rows:
        try:
            if not isinstance(fields, dict) or "id" in fields:
                raise Invalid("is not an exposure; give the export of /v1/exposures")
            if fields.get("experiment", experiment) == experiment and not fields.get("holdout"):
                yield from _exposure(fields, unit)
        except Invalid as error:
            raise Invalid(f"{batch.place(row)}: {error}") from None


def _exposure(fields: dict[str, Any], unit: str) -> Iterator[LoggedExposure]:
    user_id, unit_id = (
        None if fields.get(name) in (None, "") else user_id_text(fields[name], name)
        for name in ("user_id", "unit_id")
    )
    attributes, group = fields.get("attributes"), fields.get("group")
    if unit_id is None and user_id and (unit == USER_ID or isinstance(attributes, dict)):
        unit_id = unit_of(unit, user_id, attributes)
    if not isinstance(group, str):
        raise Invalid("is required", field="group")
    time, late = read_time(fields.get("time")), fields.get("counts_from")
    phase, version, cursor = (_whole(fields, n) for n in ("phase", "config_version", "cursor"))
    if unit_id is not None:  # Otherwise the service refused it.
        counts_from = None if late is None else read_time(late)
        yield LoggedExposure(unit_id, user_id, group, time, phase, version, counts_from, cursor)


def _whole(fields: dict[str, Any], name: str) -> int | None:
    """A data frame saves a column that has gaps as `17.0`."""
    if (given := fields.get(name)) is None:
        return None
    if type(given) not in (int, float) or given % 1 != 0:
        raise Invalid(f"{str(given)[:60]!r} is not a whole number", field=name)
    return int(given)


def _json_rows(batch: Batch) -> Iterator[tuple[int, object]]:
    """A line is an exposure, or a request's body."""
    for row, line in enumerate(batch.originals().column(0).to_pylist()):
        record = json_in(line)
        inner = record.get("exposures") if isinstance(record, dict) else None
        yield from ((row, each) for each in (inner if isinstance(inner, list) else [record]))


def _table_rows(batch: Batch, unit: str) -> Iterator[tuple[int, object]]:
    """The unit may have a column of its own name, as `assign load` reads it."""

    def has(name: str) -> bool:
        return bool(matching_columns(name, batch.source.columns or ()))

    columns = {name: cells_of(batch, name, read) for name, read in _READERS.items() if has(name)}
    unit_column = next(filter(has, ("unit_id", unit)), None)
    if not (unit_column or has("attributes")):
        raise missing_column(unit, batch.source.columns or (), batch.source.name)
    for name, column in (("user_id", "user_id"), ("unit_id", unit_column)):
        if column is None:
            continue
        columns[name] = as_exported(batch, as_texts(batch.column(column)).to_pylist())
    for row, cells in enumerate(zip(*columns.values(), strict=True)):
        yield row, dict(zip(columns, cells, strict=True))
