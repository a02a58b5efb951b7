"""Make a manifest's slices exact, so that filters built from them select only the table's rows."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import date, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from seg_assets.core.slices import KeyRange, ValueSet
from seg_assets.core.values import local
from seg_assets.delivery.row_filters import days_or_values, segments_in_perimeter, was_read
from seg_assets.lake.reader import tables_in
from seg_assets.lake.records import Border, Manifest, SegmentRecord
from seg_assets.lake.state import State

_LONGEST_DAY = timedelta(hours=26)


def with_exact_slices(state: State) -> Manifest:
    """The published manifest, with slices that are corrected by the values in its data files."""
    manifest = state.manifest
    assert manifest
    border = manifest.border
    if border and isinstance(border.perimeter, ValueSet) and border.key.kind == "text":
        # The source may take 'A' for 'a', so what it gave for a perimeter is inside it too.
        loaded_keys = {
            key
            for record in segments_in_perimeter(manifest)
            for key in _keys(state, border, record)
        }
        perimeter = days_or_values(border, loaded_keys.union(border.perimeter.values))
        return replace(manifest, border=replace(border, perimeter=perimeter))
    if border is None or border.perimeter:
        return manifest
    records = list(manifest.records)
    for at, record in enumerate(records):
        if _may_be_held_in_part(record, manifest, ZoneInfo(border.zone)):
            days = days_or_values(border, _keys(state, border, record))
            records[at] = replace(record, segment=replace(record.segment, slice=days))
    return replace(manifest, records=tuple(records))


def _may_be_held_in_part(record: SegmentRecord, manifest: Manifest, zone: ZoneInfo) -> bool:
    """Whether a window may span days that were never read.

    A month that was put together in the lake has such days. So an empty day may be one of them, if
    that month was cut up again.
    """
    window, closes_at = record.segment.slice, record.segment.closes_at
    if was_read(record, manifest):
        return False
    if not (closes_at and isinstance(window, KeyRange) and isinstance(window.start, date)):
        return False
    return not record.data_file.rows or closes_at - local(window.start, zone) > _LONGEST_DAY


def _keys(state: State, border: Border, record: SegmentRecord) -> Iterator[Any]:
    """The split key's values in a segment's data file."""
    for table in tables_in(state.table.store, record.data_file.path, [border.key.name]):
        yield from table[0].unique().to_pylist()
