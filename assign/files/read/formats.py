"""From a partition to its rows. This is the first step of every worker's task."""

from collections.abc import Iterator

from assign.files.read.batch import Batch, LineBatch
from assign.files.read.delimited import DelimitedBatch
from assign.files.read.json_lines import JsonBatch
from assign.files.read.parquet import read_parquet
from assign.files.read.partitions import ByteRange, Partition, RowGroups


def read_batches(partition: Partition) -> Iterator[Batch]:
    source, cut = partition.source, partition.cut
    content = cut.content.read() if isinstance(cut.content, ByteRange) else cut.content
    if isinstance(content, RowGroups) or source.format == "parquet":
        yield from read_parquet(source, content, cut.first_line)
    elif source.format == "jsonl":
        yield JsonBatch(source, content, cut.first_line)
    elif source.format == "lines":
        yield LineBatch(source, content, cut.first_line)
    else:
        yield DelimitedBatch(source, content, cut.first_line)
