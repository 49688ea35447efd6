"""Reading the stored exposures: those of one id, or all that were stored between two cursors."""

import io
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from assign.audit.events.event import from_microseconds
from assign.engine.hashing import fingerprint
from assign.engine.times import format_time
from assign.engine.units import USER_ID
from assign.errors import Unavailable
from assign.server.worker import Worker
from assign.services.config import catalog
from assign.services.config.records import Experiment, Holdout
from assign.services.fields import Model, Time
from assign.services.health.backlog import Completeness
from assign.services.samples.exports import Format, table_lines
from assign.store.database import Connection, Database
from assign.store.ingest import exposures

PAGE_ROWS = 5_000
WAIT_SECONDS = 15

ExportFormat = Literal[Format, "parquet"]
# Empty, as in a script's first run, it is the beginning.
Cursor = Annotated[int, Field(ge=0, lt=2**63), BeforeValidator(lambda given: given or 0)]

# With their types in Parquet.
_COLUMNS = {
    "experiment": "text",
    "phase": "number",
    "user_id": "text",
    "group": "text",
    "time": "time",
    "config_version": "number",
    "unit_id": "text",
    "segments": "text",
    "counts_from": "time",
    "cursor": "number",
    "replaces": "number",
}
_BASIC_COLUMNS = tuple(_COLUMNS)[:6]
_HOLDOUT_COLUMNS = ("holdout", "user_id", "group", "time", "unit_id", "cursor", "replaces")

Page = list[dict[str, Any]]


class Exposure(Model):
    """A unit's first exposure to one group in one phase."""

    experiment: str
    phase: int
    unit_id: str
    user_id: str | None
    group: str
    time: Time


@dataclass(frozen=True)
class Export:
    """What was stored after one cursor, as it stood at another."""

    database: Database
    name: str | None
    """As the store has it. None for every experiment."""
    after: int
    until: int
    completeness: Completeness
    columns: Sequence[str] = tuple(_COLUMNS)
    holdout: str | None = None

    @property
    def cursor(self) -> int:
        """For the next export. After a restore, `until` can be behind `after`."""
        return max(self.after, self.until)

    def chunks(self, format: ExportFormat) -> Iterator[str] | Iterator[bytes]:
        if format == "parquet":
            return _parquet_chunks(self.columns, self.pages())
        pages = (list(map(_as_json, page)) for page in self.pages())
        return table_lines(self.columns, pages, format)

    def pages(self) -> Iterator[Page]:
        """Each is a transaction of its own. Times are microseconds, and segments JSON text."""
        position = self.after
        while position < self.until:
            with self.database.read() as connection:
                rows, position = exposures.page(
                    connection, self.name, position, self.until, PAGE_ROWS
                )
                held = _held_by_reader(connection, rows, self.after)
            yield [
                {
                    "experiment": experiment,
                    "holdout": self.holdout,
                    "phase": phase,
                    "user_id": user_id,
                    "group": group,
                    "time": time,
                    "config_version": version,
                    "unit_id": unit_id,
                    "segments": segments,
                    "counts_from": counts_from,
                    "cursor": cursor,
                    "replaces": held.get(cursor),
                }
                for (
                    cursor,
                    experiment,
                    phase,
                    group,
                    unit_id,
                    user_id,
                    time,
                    version,
                    segments,
                    counts_from,
                    *_,
                ) in rows
            ]


class ExportRange(Model):
    after: Cursor | None = None
    """The `Assign-Cursor` header of the last export, or 0 to begin."""
    until: Cursor | None = None
    """A cursor: the exposures as they stood then. By default, now."""
    allow_behind: bool = False
    """Export what is stored, even while more is waiting to be."""


def export_all(worker: Worker, wanted: ExportRange) -> Export:
    """It must not pass for whole while exposures wait to be stored."""
    completeness = worker.backlog.catch_up(1 if wanted.allow_behind else WAIT_SECONDS)
    if completeness.behind and not wanted.allow_behind:
        raise Unavailable(
            "the store is behind: some exposures that were answered are not stored yet. "
            "Try again, or add allow_behind=true for those that are",
            code="behind",
        )
    # A reader with a cursor gets the rest in a later export, or has asked for the past.
    has_cursor = wanted.after or wanted.until is not None
    if completeness.silent_replicas and not (has_cursor or wanted.allow_behind):
        silent = completeness.silent_replicas[0]
        raise Unavailable(
            f"the server {silent.host} has been silent since {format_time(silent.last_seen)}, and "
            "its data folder may hold exposures that are not stored yet. Start it again, or add "
            "allow_behind=true for those that are",
            code="behind",
        )
    with worker.database.read() as connection:
        last = exposures.last_sequence(connection)
    until = last if wanted.until is None else min(wanted.until, last)
    return Export(worker.database, None, wanted.after or 0, until, completeness)


def export_experiment(worker: Worker, key: str, wanted: ExportRange) -> Export:
    """With no cursor, it has only the basic columns for as long as they say everything."""
    with worker.database.read() as connection:
        experiment = catalog.get(connection, Experiment, key)
    export = replace(export_all(worker, wanted), name=key)
    if wanted.after is not None or experiment.unit != USER_ID or experiment.segments:
        return export
    with worker.database.read() as connection:
        has_late = exposures.has_late(connection, key)
    return export if has_late else replace(export, columns=_BASIC_COLUMNS)


def export_holdout(worker: Worker, key: str, wanted: ExportRange) -> Export:
    with worker.database.read() as connection:
        holdout = catalog.get(connection, Holdout, key)
    name = exposures.holdout_name(key, fingerprint(holdout.salt))
    return replace(export_all(worker, wanted), name=name, holdout=key, columns=_HOLDOUT_COLUMNS)


def user_exposures(worker: Worker, experiments: Sequence[Experiment], id: str) -> list[Exposure]:
    """Those that are stored for a user or a unit, oldest first."""
    keys = {experiment.key for experiment in experiments}
    with worker.database.read() as connection:
        rows = exposures.of_id(connection, id)
    return [
        Exposure(
            experiment=row.experiment,
            phase=row.phase,
            unit_id=row.unit_id,
            user_id=row.user_id,
            group=row.group_key,
            time=_time_text(row.time),
        )
        for row in rows
        if row.experiment in keys
    ]


def _held_by_reader(connection: Connection, rows: list[Any], after: int) -> dict[int, int]:
    """For each row, the one that it replaces among those up to `after`: not one that came since."""
    held = {row.sequence: row.replaces for row in rows if row.replaces and after}
    while unseen := {old for old in held.values() if old > after}:
        earlier = exposures.predecessors(connection, unseen)
        steps = ((new, earlier.get(old) if old in unseen else old) for new, old in held.items())
        held = {new: old for new, old in steps if old}
    return held


def _time_text(microseconds: int) -> str:
    return format_time(from_microseconds(microseconds))


def _as_json(row: dict[str, Any]) -> dict[str, Any]:
    row["time"] = _time_text(row["time"])
    if row["counts_from"] is not None:
        row["counts_from"] = _time_text(row["counts_from"])
    if row["segments"]:
        row["segments"] = json.loads(row["segments"])
    return row


def _parquet_chunks(columns: Sequence[str], pages: Iterator[Page]) -> Iterator[bytes]:
    import pyarrow as pa  # It is slow to load, and most servers never need it.

    from assign.files.write.parquet import writing_parquet

    kinds = {"time": pa.timestamp("us", "UTC"), "text": pa.string(), "number": pa.int64()}
    schema = pa.schema((name, kinds[_COLUMNS.get(name, "text")]) for name in columns)
    written = io.BytesIO()
    with writing_parquet(written, schema) as write:
        for page in pages:
            write(pa.Table.from_pylist(page, schema))
            yield written.getvalue()
            written.seek(0)
            written.truncate()
    yield written.getvalue()
