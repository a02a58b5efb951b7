"""Write the rows of one scan to their segments, with only one Parquet file open at a time."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from seg_assets.lake.digest import Words
from seg_assets.lake.proofs import ProofSink, split_proofs, with_proofs
from seg_assets.lake.records import DataFile
from seg_assets.lake.row_sorter import RowSorter
from seg_assets.lake.store import Store
from seg_assets.lake.writer import SegmentSink


class Router:
    """Writes the rows of one scan or query to several segments, by the label of each row.

    With a `proof_sink`, every row has to come with its proof.
    """

    def __init__(
        self,
        store: Store | None,
        schema: pa.Schema,
        labels: Sequence[int],
        proof_sink: ProofSink | None = None,
    ) -> None:
        self._sinks = {label: SegmentSink(store, schema) for label in labels}
        self._proof_sink = proof_sink
        self._sorter = RowSorter(self._sinks)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failed: object, *_: object) -> None:
        self._sorter.close()
        if failed:
            for sink in self._sinks.values():
                sink.discard()

    def add(
        self, table: pa.Table, labels: NDArray[np.int64] | None, proofs: Words | None = None
    ) -> None:
        """Rows with a label that was not asked for are dropped."""
        if self._proof_sink:
            assert proofs is not None
            table = with_proofs(table, proofs)
        if labels is None:
            [sink] = self._sinks.values()
            self._write(sink, table)
        else:
            self._sorter.add(table, labels)

    def finish(self) -> dict[int, DataFile]:
        data_files = {}
        for label, sink in self._sinks.items():
            for table in self._sorter.tables(label):
                self._write(sink, table)
            data_file = sink.close()
            data_files[label] = (
                self._proof_sink.attach(data_file) if self._proof_sink else data_file
            )
        return data_files

    def _write(self, sink: SegmentSink, table: pa.Table) -> None:
        if self._proof_sink:
            table, proofs = split_proofs(table)
            self._proof_sink.write(proofs)
        sink.write(table)
