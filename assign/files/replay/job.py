"""Each partition of the log makes its own reservoirs, and they merge by rank."""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace

from assign.audit.events import MAX_SECONDS_AHEAD, future_time, read_event, read_time
from assign.audit.manifest import Manifest
from assign.audit.replay import Redraw
from assign.errors import Invalid
from assign.files.batch import Batch
from assign.files.executors import THIS_PROCESS, Workers
from assign.files.inputs import Inputs, PathName, Progress, no_progress
from assign.files.options import DEFAULT_OPTIONS, ReadOptions
from assign.files.partitions import Partition
from assign.files.reading import read_batches
from assign.files.replay.records import RECEIVED_AT, REQUIRED_COLUMNS, read_records

# A line may be a whole request's body, of up to 16 MB, and its time of arrival.
_LINE_BYTES = 17 << 20


@dataclass
class Replay:
    redraw: Redraw = field(default_factory=Redraw)
    records: int = 0
    after_freeze: int = 0
    rejected: Counter[str | None] = field(default_factory=Counter)
    """Records that the service would reject, by the field at fault."""
    first_rejected: dict[str | None, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def read(self, manifest: Manifest, batch: Batch) -> None:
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
        self.redraw.add(manifest, events)

    def absorb(self, other: "Replay") -> None:
        self.redraw.absorb(other.redraw)
        self.records += other.records
        self.after_freeze += other.after_freeze
        self.rejected += other.rejected
        self.first_rejected = other.first_rejected | self.first_rejected


@dataclass(frozen=True)
class _Task:
    manifest: Manifest

    def __call__(self, partition: Partition) -> Replay:
        part = Replay()
        for batch in filter(len, read_batches(partition)):
            part.read(self.manifest, batch)
        return part


def replay_files(
    manifest: Manifest,
    paths: Sequence[PathName],
    *,
    options: ReadOptions = DEFAULT_OPTIONS,
    workers: Workers = THIS_PROCESS,
    progress: Progress = no_progress,
) -> Replay:
    """`.redraw.differences(manifest)` of the result is empty if the draw is reproduced."""
    options = replace(options, max_line_bytes=max(options.max_line_bytes, _LINE_BYTES))
    with (
        closing(Inputs(paths, options, REQUIRED_COLUMNS)) as inputs,
        closing(workers.map(_Task(manifest), inputs.partitions())) as results,
        progress() as advance,
    ):
        whole = Replay(notes=inputs.notes)
        for partition, part in results:
            whole.absorb(part)
            advance(whole.records, partition.bytes_done, inputs.total_bytes)
    return whole


def _arrival(batch: Batch, row: int, text: object) -> float:
    try:
        return read_time(text)
    except Invalid as error:
        raise batch.bad_cell(row, RECEIVED_AT, error.message) from None
