"""Read one member's share of a segment into a scratch file, and write a segment from those.

The types of a segment are known only when all of it has come, so its rows wait on disk.
"""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from seg_assets.core.errors import LoadError
from seg_assets.core.segment_info import SegmentInfo
from seg_assets.lake.records import DataFile
from seg_assets.lake.store import Store
from seg_assets.lake.writer import write_segment
from seg_assets.loaders.feeds.borders import check_inside
from seg_assets.schema.carry import carried_rows
from seg_assets.schema.evolve import conformed, typed
from seg_assets.schema.shapes import Shape
from seg_assets.sources.batch import Batch
from seg_assets.sources.feed import Feed, Sink

if TYPE_CHECKING:
    from seg_assets.loaders.feeds.members import Subject

_SECONDS_BETWEEN_LOOKS = 0.1


@dataclass
class Spool:
    path: Path
    batches: int = 0
    rows: int = 0
    needs: dict[tuple[str, Shape], None] = field(default_factory=dict)
    spelled: bool = False
    fingerprint: str | None = None

    def tables(self) -> Iterator[pa.Table]:
        if self.batches:
            with pa.OSFile(str(self.path)) as file:
                for _ in range(self.batches):
                    yield pa.ipc.open_stream(file).read_all()


@dataclass(frozen=True)
class ReadJob:
    feed: Feed
    subject: "Subject"
    segment: SegmentInfo
    fingerprint: str | None
    declared: Mapping[str, pa.DataType]
    """By lower-case name."""
    path: Path

    def run(self, progress: Callable[[int], None]) -> Spool:
        spool = Spool(self.path)

        def emit(batch: Batch) -> None:
            progress(len(batch.table))
            table = self._as_declared(batch.table)
            check_inside(self.segment, table, batch.shapes)
            try:
                with (
                    self.path.open("ab" if spool.batches else "wb") as file,
                    pa.ipc.new_stream(file, table.schema) as stream,
                ):
                    stream.write_table(table)
            except OSError as error:
                raise LoadError(
                    f"cannot set rows aside in {self.path.parent.parent}: {error}. Free some space "
                    "there, or name another folder in TMPDIR."
                ) from None
            spool.batches, spool.rows = spool.batches + 1, spool.rows + len(table)
            spool.needs |= dict.fromkeys(zip(table.column_names, batch.shapes, strict=True))
            spool.spelled = batch.spelled

        def pause(seconds: float) -> None:
            until = time.monotonic() + seconds
            progress(0)
            while (left := until - time.monotonic()) > 0:
                time.sleep(min(left, _SECONDS_BETWEEN_LOOKS))
                progress(0)

        with self.subject.told(self.segment) as segment:
            spool.fingerprint = self.feed.read(segment, Sink(emit, pause, self.fingerprint))
        return spool

    def _as_declared(self, table: pa.Table) -> pa.Table:
        """Here, where a value that does not fit fails its own member and no other."""
        for at, name in enumerate(table.column_names if self.declared else ()):
            if kind := self.declared.get(name.lower()):
                values = typed(table[at].combine_chunks(), pa.field(name, kind))
                table = table.set_column(at, name, values)
        return table


@dataclass(frozen=True)
class WriteJob:
    store: Store
    schema: pa.Schema
    column: str | None
    carry: Sequence[tuple[DataFile, Sequence[str] | None]]
    """Files in the lake, and the members whose rows to take from each. None is all."""
    spools: Mapping[str, Spool] = field(default_factory=dict)
    keeps: bool = True
    """If not, the rows are only counted and hashed."""

    def run(self, progress: Callable[[int], None]) -> DataFile:
        try:
            return write_segment(
                self.store if self.keeps else None, self.schema, self._rows(progress)
            )
        finally:
            for spool in self.spools.values():
                spool.path.unlink(missing_ok=True)

    def _rows(self, progress: Callable[[int], None]) -> Iterator[pa.Table]:
        for data_file, names in self.carry:
            only = (self.column, names) if self.column and names is not None else None
            for table in carried_rows(self.store, data_file, self.schema, only):
                progress(0)
                yield table
        for name, spool in self.spools.items():
            for table in filter(len, spool.tables()):
                progress(0)
                if self.column:
                    table = table.append_column(self.column, pa.repeat(name, len(table)))
                yield conformed(table, self.schema)
