"""Uniform samples of text by position. Most of it is only counted, never split into lines."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from assign.audit import AlgorithmL, AlgorithmR
from assign.files.read.inputs import Advance, Inputs
from assign.files.sampling.shape import alike_partitions

# Small enough to stay in the processor's cache, and for the allocator to reuse the memory.
_BLOCK_BYTES = 96 << 10
_BLOCKS_BETWEEN_REPORTS = 64
_NEWLINE, _SPACE = ord("\n"), ord(" ")
_BLANK = b" \t\r\n"


def sample_lines(inputs: Inputs, reservoir: AlgorithmR[str], advance: Advance) -> None:
    """Lines that hold only white space are not items."""
    bytes_before = blocks = 0
    for file in inputs.files():
        stream = file.stream
        while block := stream.read_lines(_BLOCK_BYTES):
            _add_block(reservoir, block if block.endswith(b"\n") else block + b"\n")
            blocks += 1
            if not blocks % _BLOCKS_BETWEEN_REPORTS:
                advance(reservoir.seen, bytes_before + stream.position(), inputs.total_bytes)
        bytes_before += stream.size


def sample_rows(inputs: Inputs, reservoir: AlgorithmR[str], advance: Advance) -> None:
    """As `sample_lines`, for CSV and TSV, where a row can span lines."""
    from assign.files.read.formats import read_batches

    for partition in alike_partitions(inputs):
        for batch in read_batches(partition):
            records = batch.originals().column(0)
            for index in kept_indexes(reservoir, len(records)):
                reservoir.add(records[index].as_py().decode(errors="surrogateescape"))
        advance(reservoir.seen, partition.bytes_done, inputs.total_bytes)


def _add_block(reservoir: AlgorithmR[str], block: bytes) -> None:
    if not isinstance(reservoir, AlgorithmL):
        reservoir.extend(map(_item, _filled_lines(block)))
        return
    codes = np.frombuffer(block, np.uint8)
    is_end = codes == _NEWLINE
    may_start_blank = codes[1:] <= _SPACE
    may_start_blank &= is_end[:-1]
    if block[0] <= _SPACE or may_start_blank.any():
        lines = _filled_lines(block)
        for index in kept_indexes(reservoir, len(lines)):
            reservoir.add(_item(lines[index]))
    elif (count := int(np.count_nonzero(is_end))) <= reservoir.gap:
        reservoir.skip(count)
    else:
        end_of = is_end.nonzero()[0].item
        for index in kept_indexes(reservoir, count):
            reservoir.add(_item(block[end_of(index - 1) + 1 if index else 0 : end_of(index)]))


def kept_indexes(reservoir: AlgorithmR[Any], count: int) -> Iterator[int]:
    """Of `count` more items, those that the caller must now add. The others are skipped."""
    if not isinstance(reservoir, AlgorithmL):
        yield from range(count)
        return
    done = 0
    while (wanted := done + reservoir.gap) < count:
        reservoir.skip(reservoir.gap)
        yield wanted
        done = wanted + 1
    reservoir.skip(count - done)


def _filled_lines(block: bytes) -> list[bytes]:
    return [line for line in block.split(b"\n") if line.strip(_BLANK)]


def _item(line: bytes) -> str:
    """A log may hold stray bytes, and they come out again as they were."""
    return line.decode(errors="surrogateescape") + "\n"
