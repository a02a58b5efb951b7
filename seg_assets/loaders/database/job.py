"""One scan into the lake, the same in a worker and in the process that holds the snapshot."""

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
    scan: Callable[[Emit], None]
    indexes: Sequence[int]
    schema: pa.Schema
    store: Store | None
    """None to count and hash the rows, and keep nothing."""

    def run(self, progress: Callable[[int], None]) -> "ScanResult":
        proofs: dict[int, int] = {}

        def take(rows: Rows) -> None:
            router.add(rows.table, rows.labels)
            if rows.proofs is not None:
                sums = [(self.indexes[0], 0, int(rows.proofs.sum()))]
                if rows.labels is not None:
                    sums = list(sums_by_label(rows.labels, rows.proofs))
                for index, _, total in sums:
                    proofs[index] = (proofs.get(index, 0) + total) % 2**64
            progress(len(rows.table))

        with Router(self.store, self.schema, self.indexes) as router:
            self.scan(take)
            return ScanResult(router.finish(), proofs)


@dataclass(frozen=True)
class ScanResult:
    data_files: dict[int, DataFile]
    proofs: dict[int, int]
