"""Replace some days of a table that is cut in ranges of that date, and leave the rest in place.

A range that the days do not touch keeps its record. One that they cover in part is put together
from the rows that were read and its other published rows. This module reads no source.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from seg_assets.core.errors import blaming, match_name
from seg_assets.lake.records import KEPT, Columns, DataFile, SegmentRecord
from seg_assets.loaders.database.cut import CutTable
from seg_assets.loaders.database.overlap import is_within, overlaps
from seg_assets.sql.dialect import DUCKDB
from seg_assets.sql.predicates import Predicates, flag

if TYPE_CHECKING:
    from seg_assets.lake.rewriting import Rewriter


def range_label(table: CutTable) -> str:
    """DuckDB's SQL for the index of a row's segment, or the number of segments if it has none."""
    assert table.narrowing
    predicates, slices = Predicates(DUCKDB, table.narrowing.key), table.cut.slices
    label = predicates.label(slices, range(len(slices)))
    return f"CASE WHEN {predicates.union(slices)} THEN {label} ELSE {len(slices)} END"


def has_same_ranges(table: CutTable) -> bool:
    """Whether the published slices are on the key that the table is cut on now."""
    manifest, key = table.state.manifest, table.cut.key
    return bool(
        manifest and key and (manifest.layout, manifest.key) == (table.layout, key.identity)
    )


@dataclass(frozen=True)
class KeptRanges:
    """Sorts the published rows outside a run's days into the table's ranges."""

    table: CutTable
    fresh: Sequence[SegmentRecord]
    columns: Columns
    rewriter: "Rewriter"

    def records(
        self, published: Sequence[SegmentRecord], loose: Sequence[str | None]
    ) -> list[SegmentRecord]:
        """The segments that lie outside the days or have rows there, the fresh ones included.

        The published rows are those of these records, and of the `loose` files.
        """
        table, manifest = self.table, self.table.state.manifest
        assert manifest and table.narrowing
        segments, replaced = [*table.cut.segments, KEPT], self._replaced_rows()
        slices = {segment.key: segment.slice for segment in table.cut.segments}
        staying = [
            record
            for record in (published if has_same_ranges(table) else ())
            if record.key in slices
            and is_within(record.segment.slice, slices[record.key])
            and not overlaps(slices[record.key], table.narrowing.slice)
        ]
        if table.settings.primary_key:
            staying = self.rewriter.without(staying, self.columns, replaced)
        stays = {record.key: record for record in staying}
        paths = [*loose, *(r.data_file.path for r in published if r.key not in stays)]
        moved = self.rewriter.regroup(
            paths,
            (self.columns, self.columns),
            range_label(table),
            range(len(segments)),
            f"{flag(replaced)} = 0",
        )
        fresh, records = {record.key: record for record in self.fresh}, []
        for index, segment in enumerate(segments):
            if moved[index].rows:
                data_file = self._joined(
                    moved[index], stays.get(segment.key) or fresh.get(segment.key)
                )
                records.append(
                    self._or_published(SegmentRecord(segment, data_file, manifest.checked_at))
                )
            elif segment.key in stays:
                records.append(replace(stays[segment.key], segment=segment))
        return records

    def without_days(
        self, records: Sequence[SegmentRecord], columns: Columns
    ) -> list[SegmentRecord]:
        """The records less their rows in the days, if these columns have the split key as it is."""
        assert self.table.narrowing
        name = self.table.narrowing.key.name
        if dict(columns).get(name) != dict(self.columns).get(name):
            return list(records)
        return self.rewriter.without(records, columns, self._in_days())

    def _in_days(self) -> str:
        narrowing = self.table.narrowing
        assert narrowing
        return Predicates(DUCKDB, narrowing.key).union([narrowing.slice])

    def _replaced_rows(self) -> str:
        """The condition for rows in the days, and for those whose `primary_key` has moved there."""
        inside, names = self._in_days(), [name for name, _ in self.columns]
        with blaming("primary_key"):
            key = [match_name(name, names, "column") for name in self.table.settings.primary_key]
        if not key:
            return inside
        self.rewriter.show("fresh", self.columns, (r.data_file.path for r in self.fresh))
        is_same = " AND ".join(f"fresh.{name} = kept.{name}" for name in map(DUCKDB.quote, key))
        return f"({inside} OR EXISTS (FROM fresh WHERE {is_same}))"

    def _joined(self, moved: DataFile, other: SegmentRecord | None) -> DataFile:
        if other is None or not other.data_file.rows:
            return moved
        paths = [moved.path, other.data_file.path]
        return self.rewriter.regroup(paths, (self.columns, self.columns))[0]

    def _or_published(self, new: SegmentRecord) -> SegmentRecord:
        """With the same rows the published record stays, since only it has a fingerprint."""
        state = self.table.state
        old = state.by_key.get(new.key)
        if not (old and old.data_file.version == new.data_file.version and state.holds(old)):
            return new
        if self.table.options.full and not state.is_sound(old.data_file):
            return new
        return replace(old, segment=new.segment, stamp=None)
