"""Tables kept on disk until the whole input has been read."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator

import pyarrow as pa

from assign.files.arrays import from_ipc, to_ipc


class SpilledTables:
    """One temporary file, holding tables in numbered piles."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (see `close`)
        self._piles: dict[int, list[tuple[int, int]]] = defaultdict(list)
        self.size = 0

    def add(self, table: pa.Table, pile: int = 0) -> None:
        self._file.seek(self.size)
        written = self._file.write(to_ipc(table))
        self._piles[pile].append((self.size, written))
        self.size += written

    def tables(self, pile: int = 0) -> Iterator[pa.Table]:
        for start, size in self._piles[pile]:
            self._file.seek(start)
            yield from_ipc(self._file.read(size))

    def close(self) -> None:
        self._file.close()
