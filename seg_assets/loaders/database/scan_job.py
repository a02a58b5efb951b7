"""Run one scan and write its segments, in a worker or in the process that holds the snapshot."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field

import pyarrow as pa

from seg_assets.core.protocols import Emit, Rows
from seg_assets.core.sums import sums_by_label
from seg_assets.lake.proofs import ProofSink, moved_to_published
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
    keeps_proofs: bool = False
    """Whether each row's proof is stored too, so that its segment can be patched."""
    published: Mapping[int, DataFile] = field(default_factory=dict)

    def run(self, progress: Callable[[int], None]) -> "ScanResult":
        proofs: dict[int, int] = {}

        def add_rows(rows: Rows) -> None:
            router.add(rows.table, rows.labels, rows.proofs)
            if rows.proofs is not None:
                sums = [(self.indexes[0], 0, int(rows.proofs.sum()))]
                if rows.labels is not None:
                    sums = list(sums_by_label(rows.labels, rows.proofs))
                for index, _, total in sums:
                    proofs[index] = (proofs.get(index, 0) + total) % 2**64
            progress(len(rows.table))

        with (
            ProofSink(self.store) if self.store and self.keeps_proofs else nullcontext() as sink,
            Router(self.store, self.schema, self.indexes, sink) as router,
        ):
            self.scan(add_rows)
            data_files = router.finish()
        if self.store and self.keeps_proofs:
            data_files = moved_to_published(self.store, self.schema, data_files, self.published)
        return ScanResult(data_files, proofs)


@dataclass(frozen=True)
class ScanResult:
    """Each segment's data file and the sum of its proofs, by the segment's index in the cut."""

    data_files: dict[int, DataFile]
    proofs: dict[int, int]
