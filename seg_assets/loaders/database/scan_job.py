"""Run one scan and write its segments, in a worker or in the process that holds the snapshot."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pyarrow as pa

from seg_assets.core.protocols import Emit, Rows
from seg_assets.core.sums import sums_by_label
from seg_assets.lake.records import DataFile
from seg_assets.lake.router import Router
from seg_assets.lake.store import Store


@dataclass(frozen=True)
class ScanJob:
    """One query whose rows are sorted into a data file for each of the segments in `indexes`."""

    scan: Callable[[Emit], None]
    indexes: Sequence[int]
    schema: pa.Schema
    store: Store | None
    """Where the files go. With None, the rows are only counted and hashed."""

    def run(self, progress: Callable[[int], None]) -> "ScanResult":
        proofs: dict[int, int] = {}

        def add_rows(rows: Rows) -> None:
            router.add(rows.table, rows.labels)
            if rows.proofs is not None:
                sums = [(self.indexes[0], 0, int(rows.proofs.sum()))]
                if rows.labels is not None:
                    sums = list(sums_by_label(rows.labels, rows.proofs))
                for index, _, total in sums:
                    proofs[index] = (proofs.get(index, 0) + total) % 2**64
            progress(len(rows.table))

        with Router(self.store, self.schema, self.indexes) as router:
            self.scan(add_rows)
            return ScanResult(router.finish(), proofs)


@dataclass(frozen=True)
class ScanResult:
    """Each segment's data file and the sum of its proofs, by the segment's index in the cut."""

    data_files: dict[int, DataFile]
    proofs: dict[int, int]
