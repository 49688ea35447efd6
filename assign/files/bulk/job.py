"""A bulk job from start to end."""

import os
import time
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from assign.engine import CompiledExperiment, Definition, compile_experiment
from assign.engine.meanings import is_assigned_elsewhere
from assign.errors import Invalid
from assign.files.arrays import from_ipc
from assign.files.bulk.attributes import AttributeReader
from assign.files.bulk.deciding import decide_column
from assign.files.bulk.exposures import Exposing, exposure_piece
from assign.files.bulk.writing import Layout, writing
from assign.files.cells import Coded
from assign.files.executors import THIS_PROCESS, Workers
from assign.files.options import DEFAULT_OPTIONS, ReadOptions, format_of_name
from assign.files.read.batch import Batch
from assign.files.read.columns import MissingColumn
from assign.files.read.formats import read_batches
from assign.files.read.ids import read_ids
from assign.files.read.inputs import Inputs, PathName, Progress, no_progress
from assign.files.read.partitions import Partition
from assign.files.write.output import check_not_an_input, whole_output
from assign.files.write.spill import SpilledTables

NO_ID = "no_id"


@dataclass
class BulkReport:
    groups: Counter[str] = field(default_factory=Counter)
    ungrouped: Counter[str] = field(default_factory=Counter)
    """Rows with no group, by the decision's reason, or under `no_id`."""
    exposed: int = 0
    notes: list[str] = field(default_factory=list)

    @property
    def rows(self) -> int:
        return self.groups.total() + self.ungrouped.total()


@dataclass
class _Part:
    """What comes of one partition."""

    pieces: list[bytes] = field(default_factory=list)
    exposures: list[bytes] = field(default_factory=list)
    report: BulkReport = field(default_factory=BulkReport)
    keys: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Task:
    definition: Definition
    id_column: str
    attributes: AttributeReader
    layout: Layout
    now: float
    exposes: bool

    def __call__(self, partition: Partition) -> _Part:
        # A decision's config version is not written out, so any will do.
        experiment, part = compile_experiment(self.definition, 0), _Part()
        for batch in filter(len, read_batches(partition)):
            part.pieces.append(self.layout.piece(batch, self._groups(experiment, batch, part)))
            part.keys = batch.keys([self.id_column, *self.attributes.name_of_column])
        return part

    def _groups(self, experiment: CompiledExperiment, batch: Batch, part: _Part) -> pa.Array:
        ids, attributes = read_ids(batch, self.id_column), self.attributes.read(batch)
        has_id = ids.is_valid().to_numpy(zero_copy_only=False)
        attributes = Coded(attributes.values, attributes.codes[has_id])
        users, units = ids.drop_null(), self.attributes.unit_ids(batch, ids).filter(has_id)
        decided = decide_column(experiment, users, attributes, self.now, units)
        if self.exposes:
            part.exposures.append(
                exposure_piece(self.definition, users, units, attributes, decided)
            )
        (decisions, codes), report = decided, part.report
        for decision, rows in zip(decisions, np.bincount(codes).tolist(), strict=True):
            if decision.group is None:
                report.ungrouped[str(decision.reason)] += rows
            else:
                report.groups[decision.group] += rows
        report.ungrouped += {NO_ID: ids.null_count}
        every_code = np.full(len(batch), len(decisions))
        every_code[has_id] = codes
        return pa.array([*(each.group for each in decisions), None], pa.string()).take(every_code)


def assign_files(
    definition: Definition,
    paths: Sequence[PathName],
    id_column: str,
    output: PathName | None,
    *,
    column: str = "group",
    attribute_columns: Mapping[str, str] | None = None,
    attribute_values: Mapping[str, str] | None = None,
    missing: Collection[str] | None = None,
    options: ReadOptions = DEFAULT_OPTIONS,
    workers: Workers = THIS_PROCESS,
    progress: Progress = no_progress,
    now: float | None = None,
    exposing: Exposing | None = None,
) -> BulkReport:
    """Write every row with its group to `output`, or as CSV to standard output for None."""
    if problem := compile_experiment(definition, 0).problem:
        raise Invalid(f"this release cannot decide {definition['key']}: {problem}")
    if is_assigned_elsewhere(definition):
        raise Invalid(
            f"another system assigns {definition['key']}, so it has no groups to give. "
            "Bring that system's in with `assign load exposures`"
        )
    if not column.strip():
        raise Invalid("must not be empty", field="column")
    segments = definition.get("segments", []) if exposing else []
    attributes = AttributeReader(
        definition, attribute_columns or {}, attribute_values or {}, missing, segments
    )
    wanted = [id_column, *attributes.name_of_column]
    target = None if output is None else os.fspath(output)
    try:
        with closing(Inputs(paths, options, wanted)) as inputs:
            check_not_an_input(target, inputs.names)
            layout = Layout(inputs.first, format_of_name(target or "") or "csv", column)
            now = now or time.time()
            task = _Task(definition, id_column, attributes, layout, now, bool(exposing))
            return _run(task, inputs, target, workers, progress, exposing)
    except MissingColumn as error:
        if error.column == id_column:
            raise
        name = attributes.name_of_column[error.column]
        if name == definition.get("unit"):
            raise Invalid(
                f"{error}. The unit of {definition['key']} is {name!r}: name its column with "
                f"--attribute {name}=COLUMN"
            ) from None
        use = "records the segment" if name in segments else "targets on"
        raise Invalid(
            f"{error}. {definition['key']} {use} {name!r}: name its column with --attribute "
            f"{name}=COLUMN, give every row one value with --set {name}=VALUE, or say that no "
            f"user has it with --set {name}="
        ) from None


def _run(
    task: _Task,
    inputs: Inputs,
    output: str | None,
    workers: Workers,
    progress: Progress,
    exposing: Exposing | None,
) -> BulkReport:
    report, column = BulkReport(notes=inputs.notes), task.layout.column
    had_column = column.casefold() in map(str.casefold, inputs.first.columns or ())
    with whole_output(output) as file, closing(SpilledTables()) as exposures:
        with (
            writing(file, task.layout) as write,
            closing(workers.map(task, inputs.partitions())) as results,
            progress() as advance,
        ):
            for partition, part in results:
                while part.pieces:
                    write(part.pieces.pop(0))
                while part.exposures:
                    exposures.add(from_ipc(part.exposures.pop(0)))
                report.groups += part.report.groups
                report.ungrouped += part.report.ungrouped
                inputs.saw(part.keys)
                had_column |= column in part.keys
                advance(report.rows, partition.bytes_done, inputs.total_bytes)
            inputs.check_all_seen()
        # Before the output appears: nobody must be served a group that is not on record.
        if exposing:
            with progress() as advance:
                for count in exposing.record(task.definition, exposures.tables(), task.now):
                    report.exposed += count
                    advance(report.exposed, report.exposed, report.groups.total())
    if had_column:
        report.notes.append(f"the input's own {column!r} column is kept as 'previous_{column}'")
    return report
