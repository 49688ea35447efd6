"""A load from start to end. Each batch is stored before the next is read."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import TypeVar

from assign.audit.events.event import time_text
from assign.engine.units import USER_ID
from assign.errors import AssignError, Invalid
from assign.files.load.event_ids import Occurrences, digest, row_digests
from assign.files.load.plan import Plan, factors
from assign.files.load.records import Record, RecordReader
from assign.files.options import ReadOptions
from assign.files.read.batch import Batch
from assign.files.read.columns import MissingColumn, fold, list_names
from assign.files.read.formats import read_batches
from assign.files.read.inputs import Inputs, PathName, Progress, no_progress

# Small, so that each transaction is short and other writers soon have their turn.
BATCH_RECORDS = 2_000
PARTITION_BYTES = 256 << 10
STREAM_WAIT_SECONDS = 1.0
# Past this many in one partition, it is the file or an option that is wrong.
MAX_UNREADABLE_ROWS = 100

T = TypeVar("T")

# Returns once the records are stored. Gives why each of the others was rejected, by its index.
Send = Callable[[list[Record]], Mapping[int, str]]
# Takes the row's place with the problem, and the field at fault.
Refuse = Callable[[str, str], None]


@dataclass
class LoadReport:
    """It is kept up to date, so it also tells how far a load got that failed."""

    loaded: int = 0
    filtered: int = 0
    refused: Counter[str] = field(default_factory=Counter)
    """By the field at fault, or under `row`."""
    repeated_ids: int = 0
    groups: Counter[str] = field(default_factory=Counter)
    """The loaded rows of each."""
    notes: list[str] = field(default_factory=list)

    @property
    def rows(self) -> int:
        return self.loaded + self.filtered + self.refused.total()


class Load:
    def __init__(self, plan: Plan, send: Send, refuse: Refuse) -> None:
        self.report = LoadReport()
        self._plan, self._send, self._on_refusal = plan, send, refuse
        self._reader: RecordReader | None = None
        # What makes two loads of one row different events, beside their names and users.
        constants = sorted(plan.constants.items())
        self._id_scope: list[object] = [each for each in constants if each[0] != "name" and each[1]]

    def run(
        self, paths: Sequence[PathName], options: ReadOptions, progress: Progress = no_progress
    ) -> None:
        options = replace(options, partition_bytes=PARTITION_BYTES, wait=STREAM_WAIT_SECONDS)
        try:
            with (
                closing(Inputs(paths, options, self._plan.wanted())) as inputs,
                closing(Occurrences()) as seen,
                progress() as advance,
            ):
                source, file_number = None, 0
                for partition in inputs.partitions():
                    file_number += partition.source is not source
                    source = partition.source
                    for batch in filter(len, read_batches(partition)):
                        self._load(batch, file_number, inputs, seen)
                    advance(self.report.rows, partition.bytes_done, inputs.total_bytes)
                self.report.notes[:0] = inputs.notes
                inputs.check_all_seen()
        except MissingColumn as error:
            if error.column != USER_ID:
                raise
            raise Invalid(f"{error}. Name the users' column with --map user_id=COLUMN") from None

    def _load(self, whole: Batch, file_number: int, inputs: Inputs, seen: Occurrences) -> None:
        unreadable: list[AssignError] = []
        parts = list(_readable(whole, _parse, unreadable))
        if not (parts or self._reader):
            raise unreadable[0]
        for batch, _ in parts:
            found = self._plan.columns_among(batch.keys(()))
            inputs.saw([*batch.keys(self._plan.wanted()), *found.keys() & {USER_ID}])
        if not self._reader:
            if inputs.total_bytes is not None:  # A stream may bring a key later.
                inputs.check_all_seen()
            self._reader = self._begin(parts[0][0])
        read = [each for part, _ in parts for each in _readable(part, self._read, unreadable)]
        for error in unreadable:
            self._refuse(str(error), "row")
        waiting: list[tuple[Batch, int, Record]] = []
        for batch, (records, digests) in read:
            self.report.filtered += len(batch) - len(records)
            for row, record in records.items():
                if isinstance(record, Invalid):
                    self._refuse(f"{batch.place(row)}: {record}", record.field or "row")
                    continue
                if "id" in record:
                    self.report.repeated_ids += seen.add(f"id {record['id']}") > 1
                elif digests:
                    about = [digests[row], record.get("name"), record[USER_ID], *self._id_scope]
                    # Equal rows are several events within a file, and the same ones in another.
                    content = digest(about)
                    record["id"] = f"{content}-{seen.add(f'{file_number} {content}')}"
                waiting.append((batch, row, record))
        for start in range(0, len(waiting), BATCH_RECORDS):
            self._deliver(waiting[start : start + BATCH_RECORDS])

    def _begin(self, first: Batch) -> RecordReader:
        plan, names = self._plan, first.keys(())
        dated_by, columns = plan.check(first), plan.columns_among(names)
        notes = [", ".join(f"{name} from {column!r}" for name, column in columns.items())]
        used = [each for given in columns.items() for each in factors(*given)]
        folded = {fold(each.partition(".")[0]) for each in used + plan.wanted()}
        if unused := [name for name in names if fold(name.partition(".")[0]) not in folded]:
            notes.append(f"not read: {list_names(unused)}")
        self.report.notes.append("; ".join(filter(None, notes)))
        if dated_by is None:
            return RecordReader(plan, None)
        target = plan.targets[dated_by]
        self._id_scope += [dated_by, target.phase]
        self.report.notes.append(
            f"the rows have no times, so they are dated {time_text(target.phase_start)}, when "
            f"phase {target.phase} of {dated_by!r} began"
            + (". They count only for units exposed by then" if plan.kind == "events" else "")
        )
        return RecordReader(plan, target.phase_start)

    def _read(self, batch: Batch) -> tuple[dict[int, Record | Invalid], list[str]]:
        """Its records, and its rows' digests if some event needs an id."""
        assert self._reader
        records = self._reader.read(batch)
        lacks_ids = any(type(each) is dict and "id" not in each for each in records.values())
        return records, row_digests(batch) if lacks_ids and self._plan.kind == "events" else []

    def _deliver(self, rows: list[tuple[Batch, int, Record]]) -> None:
        rejected = self._send([record for _, _, record in rows])
        for index, (batch, row, record) in enumerate(rows):
            if problem := rejected.get(index):
                name, colon, _ = problem.partition(": ")
                self._refuse(f"{batch.place(row)}: {problem}", name if colon else "row")
                continue
            self.report.loaded += 1
            if "group" in record:
                self.report.groups[record["group"]] += 1

    def _refuse(self, message: str, cause: str) -> None:
        self.report.refused[cause] += 1
        self._on_refusal(message, cause)


def _parse(batch: Batch) -> object:
    return batch.table() if batch.source.header else batch.keys(())


def _readable(
    batch: Batch, read: Callable[[Batch], T], errors: list[AssignError]
) -> Iterator[tuple[Batch, T]]:
    """A reader stops at a row that it cannot read, so the batch is halved until that is alone."""
    try:
        result = read(batch)
    except AssignError as error:
        if len(batch) == 1:
            errors.append(error)
            if len(errors) > MAX_UNREADABLE_ROWS:
                raise errors[0] from None
            return
    else:
        yield batch, result
        return
    for half in filter(len, batch.halves()):
        yield from _readable(half, read, errors)
