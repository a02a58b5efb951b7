"""Write segments anew without the rows that match a condition. Nothing is committed here.

A segment that loses a row also loses what proved it equal to its source. So a run that covers it
reads it again, and `verify` misses the rows that the source still has.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from seg_assets.core.files import FILE_COLUMN, THINNED
from seg_assets.core.segment_info import ACCOUNT_COLUMN
from seg_assets.lake.condition import RowCondition
from seg_assets.lake.records import Columns, DataFile, SegmentRecord, accumulation_of
from seg_assets.lake.store import Store
from seg_assets.lake.table import schema_of
from seg_assets.lake.writer import write_segment
from seg_assets.loaders.history.reading import FileReader
from seg_assets.schema.evolve import conformed

Origin = tuple[str, str]
"""A column that says where rows came from, and one of its values."""


class Thinner:
    """Finds and removes the matching rows in the data files of one table."""

    def __init__(
        self, store: Store, columns: Columns, condition: RowCondition, check: Callable[[], None]
    ) -> None:
        """A file that lacks one of the `columns` is NULL there. `check` raises to end the work."""
        self._reader, self._columns, self._condition = FileReader(store, check), columns, condition
        self._counts: dict[str | None, int] = {}
        self._written: dict[str | None, tuple[DataFile, Counter[Origin]]] = {}

    def count(self, records: Sequence[SegmentRecord]) -> int:
        """How many of their rows match. It writes nothing."""
        return sum(self._count(record.data_file) for record in records)

    def without(self, records: Sequence[SegmentRecord], layout: str) -> tuple[SegmentRecord, ...]:
        """The same segments, less the matching rows. Those with none keep their data files."""
        thinned = [self._thinned(r, layout) if self._count(r.data_file) else r for r in records]
        # In `lines` mode, each of a file's segments has a record of it.
        names = {file.name for r in thinned for file in r.files if file.stamp == THINNED}
        return tuple(
            replace(
                r, files=tuple(replace(f, stamp=THINNED) if f.name in names else f for f in r.files)
            )
            for r in thinned
        )

    def _count(self, data_file: DataFile) -> int:
        if data_file.path not in self._counts:
            self._counts[data_file.path] = sum(
                pc.sum(self._matches(rows, data_file), min_count=0).as_py()
                for rows in self._reader.stored_rows(data_file)
            )
        return self._counts[data_file.path]

    def _matches(self, rows: pa.Table, data_file: DataFile) -> pa.ChunkedArray:
        # A staged file may have columns and types that are not published yet.
        columns = {name.lower(): (name, k) for name, k in (*self._columns, *data_file.columns)}
        return self._condition.matches(conformed(rows, schema_of(tuple(columns.values()))))

    def _thinned(self, record: SegmentRecord, layout: str) -> SegmentRecord:
        old = record.data_file
        if old.path not in self._written:
            self._written[old.path] = self._write(old)
        new, lost = self._written[old.path]

        def lost_by(name: str, column: str) -> int:
            is_alone = len(record.files) + len(record.members) == 1
            return old.rows - new.rows if is_alone else lost[column, name]

        has_accounts = ACCOUNT_COLUMN in dict(old.columns)
        files = (
            replace(file, rows=max(file.rows - rows, 0), stamp=THINNED)
            if (rows := lost_by(file.name, FILE_COLUMN))
            else file
            for file in record.files
        )
        members = (
            replace(member, rows=max(member.rows - rows, 0), fingerprint=None, proofs=None)
            if (rows := lost_by(member.name, ACCOUNT_COLUMN if has_accounts else FILE_COLUMN))
            else member
            for member in record.members
        )
        return replace(
            record,
            data_file=new,
            fingerprint=None,
            # A topic's stamp only shows whether the topic was made anew.
            stamp=record.stamp if accumulation_of(layout) == "offsets" else None,
            as_read=record.as_read if record.files or record.members else None,
            files=tuple(files),
            members=tuple(members),
        )

    def _write(self, old: DataFile) -> tuple[DataFile, Counter[Origin]]:
        """The new data file, and how many rows each source file or account has lost."""
        lost, schema = Counter[Origin](), schema_of(old.columns)

        def remaining(rows: pa.Table) -> pa.Table:
            matches = self._matches(rows, old)
            for column in {FILE_COLUMN, ACCOUNT_COLUMN}.intersection(rows.column_names):
                lost.update((column, name) for name in rows[column].filter(matches).to_pylist())
            return rows.filter(pc.invert(matches))

        tables = map(remaining, self._reader.rows(old, schema))
        return write_segment(self._reader.store, schema, filter(len, tables)), lost
