"""Samples a log's events again. Each partition makes its own reservoirs, and they merge by rank.

The exposures are read first. An experiment with a unit other than the user then takes two passes
over the log, as any event may link its user to a unit.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import TypeVar

from assign.audit.events.attribution import Link, links_in
from assign.audit.events.event import (
    MAX_SECONDS_AHEAD,
    Event,
    future_time,
    read_event,
    read_time,
)
from assign.audit.events.manifest import Manifest
from assign.audit.events.replay import Evidence, LoggedExposure, Redraw
from assign.engine.units import USER_ID
from assign.errors import Invalid
from assign.files.executors import THIS_PROCESS, Workers
from assign.files.options import DEFAULT_OPTIONS, ReadOptions
from assign.files.read.batch import Batch
from assign.files.read.formats import read_batches
from assign.files.read.inputs import Inputs, PathName, Progress, files_in, no_progress
from assign.files.read.partitions import Partition
from assign.files.read.streams import total_size
from assign.files.replay.events import RECEIVED_AT, read_records
from assign.files.replay.exposures import read_exposures

T = TypeVar("T")

# A line may be a whole request's body, of up to 16 MB, and its time of arrival.
_LINE_BYTES = 17 << 20

REQUIRED_COLUMNS = ("id", "user_id", "time")
_EXPOSURE_COLUMNS = ("user_id", "group", "time")


@dataclass
class Replay:
    redraw: Redraw = field(default_factory=Redraw)
    records: int = 0
    after_freeze: int = 0
    exposures: Counter[str] = field(default_factory=Counter)
    """The experiment's that were read, by group."""
    exposures_after_freeze: int = 0
    rejected: Counter[str | None] = field(default_factory=Counter)
    """Records that the service would reject, by the field at fault."""
    first_rejected: dict[str | None, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def read(self, manifest: Manifest, batch: Batch) -> list[Event]:
        """Those that the service would have accepted before the freeze."""
        frozen_at, events = read_time(manifest.frozen_at), []
        for row, raw, received_at in read_records(batch):
            self.records += 1
            arrival = None if received_at is None else _arrival(batch, row, received_at)
            try:
                event = read_event(raw)
                if arrival is not None and event.time > arrival + MAX_SECONDS_AHEAD:
                    raise future_time()
            except Invalid as error:
                self.rejected[error.field] += 1
                if error.field not in self.first_rejected:
                    self.first_rejected[error.field] = f"{batch.place(row)}: {error}"
                continue
            if arrival is not None and arrival > frozen_at:
                self.after_freeze += 1
            else:
                events.append(event)
        return events

    def absorb(self, other: "Replay") -> None:
        self.redraw.absorb(other.redraw)
        self.records += other.records
        self.after_freeze += other.after_freeze
        self.rejected += other.rejected
        self.first_rejected = other.first_rejected | self.first_rejected


@dataclass(frozen=True)
class _FindLinks:
    manifest: Manifest
    unit: str

    def __call__(self, partition: Partition) -> list[tuple[str, Link]]:
        batches = (Replay().read(self.manifest, each) for each in _batches(partition))
        return [seen for events in batches for seen in links_in(events, self.unit)]


@dataclass(frozen=True)
class _Redo:
    manifest: Manifest
    evidence: Evidence

    def __call__(self, partition: Partition) -> Replay:
        part = Replay()
        for batch in _batches(partition):
            part.redraw.add(self.manifest, part.read(self.manifest, batch), self.evidence)
        return part


def replay_files(
    manifest: Manifest,
    paths: Sequence[PathName],
    *,
    exposures: Sequence[PathName] = (),
    options: ReadOptions = DEFAULT_OPTIONS,
    workers: Workers = THIS_PROCESS,
    progress: Progress = no_progress,
) -> Replay:
    """`.redraw.differences(manifest)` of the result is empty if the draw is reproduced."""
    options = replace(options, max_line_bytes=max(options.max_line_bytes, _LINE_BYTES))
    evidence, unit, whole = Evidence(manifest), manifest.timeline().unit, Replay()
    for logged in _read_exposures(exposures, manifest.experiment, unit):
        evidence.add_exposures(logged)
        whole.exposures.update(each.group for each in logged)
    whole.exposures_after_freeze = evidence.after_freeze

    def one_pass(task: Callable[[Partition], T], take: Callable[[T], None]) -> None:
        with (
            closing(Inputs(paths, options, REQUIRED_COLUMNS)) as inputs,
            closing(workers.map(task, inputs.partitions())) as results,
            progress() as advance,
        ):
            whole.notes = inputs.notes
            for partition, part in results:
                take(part)
                advance(whole.records, partition.bytes_done, inputs.total_bytes)

    if unit != USER_ID:
        if total_size([name for path in paths for name in files_in(path)]) is None:
            raise Invalid(f"the log is read twice for the unit {unit!r}, so it cannot be a pipe")
        one_pass(_FindLinks(manifest, unit), evidence.add_links)
        evidence.thin_out()
    one_pass(_Redo(manifest, evidence), whole.absorb)
    return whole


def _read_exposures(
    paths: Sequence[PathName], experiment: str, unit: str
) -> Iterator[list[LoggedExposure]]:
    """Each file in its own format, whatever options the log needs."""
    options = replace(DEFAULT_OPTIONS, max_line_bytes=_LINE_BYTES)
    for path in paths:
        if total_size(files_in(path)) != 0:  # An export of nothing, as JSON Lines.
            with closing(Inputs([path], options, _EXPOSURE_COLUMNS)) as inputs:
                for partition in inputs.partitions():
                    for batch in _batches(partition):
                        yield list(read_exposures(batch, experiment, unit))


def _batches(partition: Partition) -> Iterator[Batch]:
    return filter(len, read_batches(partition))


def _arrival(batch: Batch, row: int, text: object) -> float:
    try:
        return read_time(text)
    except Invalid as error:
        raise batch.bad_cell(row, RECEIVED_AT, error.message) from None
