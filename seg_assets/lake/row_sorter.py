"""Sort rows by label, in bounded memory.

Rows are held until there are enough, sorted by label, and set aside in a temporary file.
"""

import tempfile
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from seg_assets.core.errors import LoadError

_HELD_BYTES = 32 * 2**20


class RowSorter:
    """Takes labelled rows, and then gives those of each label in the order in which they came."""

    def __init__(self, labels: Collection[int]) -> None:
        self._wanted = labels
        self._tables: list[pa.Table] = []
        self._labels: list[NDArray[np.int64]] = []
        self._bytes = 0
        self._files = ExitStack()
        self._spill: Any = None
        self._spilled: dict[int, list[tuple[int, int]]] = defaultdict(list)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._files.close()

    def add(self, table: pa.Table, labels: NDArray[np.int64]) -> None:
        """Rows with a label that was not asked for are dropped."""
        self._schema = table.schema
        self._tables.append(table)
        self._labels.append(labels)
        self._bytes += table.nbytes
        if self._bytes >= _HELD_BYTES:
            try:
                self._set_aside()
            except OSError as error:
                raise LoadError(
                    f"cannot write a scratch file in {tempfile.gettempdir()}: {error}. Free some "
                    "space there, or name another folder in TMPDIR."
                ) from None

    def tables(self, label: int) -> Iterator[pa.Table]:
        """The rows of one label. No more can be added after this."""
        pieces, size = [], 0
        for offset, length in self._spilled.get(label, ()):
            self._spill.seek(offset)
            pieces.append(pa.ipc.read_record_batch(self._spill.read(length), self._schema))
            if (size := size + length) >= _HELD_BYTES // 8:
                yield pa.Table.from_batches(pieces).combine_chunks()
                pieces, size = [], 0
        if label in self._held:
            pieces.append(self._held[label])
        if pieces:
            yield pa.Table.from_batches(pieces).combine_chunks()

    @cached_property
    def _held(self) -> dict[int, pa.RecordBatch]:
        return dict(self._sorted())

    def _set_aside(self) -> None:
        if self._spill is None:
            self._spill = self._files.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        for label, batch in self._sorted():
            self._spilled[label].append((self._spill.tell(), self._spill.write(batch.serialize())))

    def _sorted(self) -> Iterator[tuple[int, pa.RecordBatch]]:
        if not self._tables:
            return
        labels, table = np.concatenate(self._labels), pa.concat_tables(self._tables)
        self._tables, self._labels, self._bytes = [], [], 0
        if not len(table):
            return
        small = labels.max() < 2**15  # NumPy sorts 16 bits in linear time
        order = np.argsort(labels.astype(np.int16) if small else labels, kind="stable")
        labels = labels[order]
        places = pa.Array.from_buffers(pa.int64(), len(order), [None, pa.py_buffer(order)])
        columns = table.columns
        del table
        # Column by column, so that the rows are not held twice.
        arrays = [columns.pop(0).combine_chunks().take(places) for _ in self._schema]
        batch = pa.RecordBatch.from_arrays(arrays, schema=self._schema)
        starts = [0, *(np.flatnonzero(np.diff(labels)) + 1).tolist(), len(labels)]
        for start, stop in pairwise(starts):
            if (label := int(labels[start])) in self._wanted:
                yield label, batch.slice(start, stop - start)
