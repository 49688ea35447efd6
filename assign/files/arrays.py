"""Small steps on Arrow arrays that the readers and writers share."""

import io
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray


def offsets_of(texts: pa.Array) -> NDArray[np.int32]:
    return np.frombuffer(texts.buffers()[1], np.int32, len(texts) + 1, 4 * texts.offset)


def joined_bytes(texts: pa.Array) -> bytes:
    """The values end to end. Searching this is far quicker than testing each value."""
    if not len(texts) or texts.buffers()[2] is None:
        return b""
    offsets = offsets_of(texts)
    return bytes(memoryview(texts.buffers()[2])[offsets[0] : offsets[-1]])


def holds_any(texts: pa.Array, characters: bytes) -> bool:
    """False proves that no value holds one of these bytes."""
    data = joined_bytes(texts)
    return any(character in data for character in characters)


def first_true(mask: pa.Array) -> int | None:
    return int(pc.index(mask, True).as_py()) if mask.true_count else None


def empty_as_null(texts: pa.Array) -> pa.Array:
    is_filled = pc.binary_length(texts).cast(pa.bool_())
    return pc.if_else(is_filled, texts, None) if is_filled.false_count else texts


def gathered(tables: Iterable[pa.Table], size: int) -> Iterator[pa.Table]:
    """The same rows, in tables of at least `size` bytes but for the last."""
    waiting: list[pa.Table] = []
    held = 0
    for table in tables:
        waiting.append(table)
        held += table.nbytes
        if held >= size:
            yield pa.concat_tables(waiting)
            waiting, held = [], 0
    if waiting:
        yield pa.concat_tables(waiting)


def retyped(kind: pa.DataType, change: Callable[[pa.DataType], pa.DataType]) -> pa.DataType:
    """The type with `change` applied to every plain type inside it, and no dictionaries."""
    if pa.types.is_dictionary(kind):
        return retyped(kind.value_type, change)
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(retyped(field.type, change)) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(retyped(kind.key_type, change), retyped(kind.item_type, change))
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.list_(retyped(kind.value_type, change))
    return change(kind)


def to_ipc(table: pa.Table) -> bytes:
    sink = io.BytesIO()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def from_ipc(data: bytes) -> pa.Table:
    return pa.ipc.open_stream(data).read_all()
