"""Take days out of a database's table. The source is asked only how it stores the date."""

from dataclasses import replace
from typing import Any

from seg_assets.core.slices import KeyRange
from seg_assets.lake.records import DataFile, SegmentRecord
from seg_assets.lake.rewriting import rewriting
from seg_assets.loaders.database.cut import CutTable, days_of, published_key
from seg_assets.pipeline.contracts import DropDays
from seg_assets.sql.dialect import DUCKDB
from seg_assets.sql.predicates import Predicates


def without_days(table: CutTable, column: str, request: DropDays) -> list[SegmentRecord]:
    """The published records, less the rows whose `column` is on the requested days."""
    state, manifest = table.state, table.state.manifest
    key, days = days_of(table.view, column, request.first, request.last, table.mode_context)
    assert manifest and isinstance(days, KeyRange)
    # Whole windows go without being opened, if they were cut on this key.
    by_window = key == table.cut.key and manifest.key == key.identity
    records = [_emptied(r) if by_window and _is_inside(r, days) else r for r in state.records]
    if by_window and not any(_straddles(record, days) for record in records):
        return records
    in_days = Predicates(DUCKDB, published_key(table.view, key)).union([days])
    with rewriting(state.table, table.project.timezone) as rewriter:
        remaining = rewriter.without(records, manifest.columns, in_days)
    # No later row has replaced these, so `verify` has to miss them.
    return [
        new if new is old else replace(new, as_read=None)
        for old, new in zip(records, remaining, strict=True)
    ]


def _emptied(record: SegmentRecord) -> SegmentRecord:
    return SegmentRecord(record.segment, DataFile(record.data_file.columns), record.checked_at)


def _is_inside(record: SegmentRecord, days: KeyRange) -> bool:
    window = record.segment.slice
    if not (record.segment.closes_at and isinstance(window, KeyRange)):
        return False
    return _in_order(days.start, window.start) and _in_order(window.stop, days.stop)


def _straddles(record: SegmentRecord, days: KeyRange) -> bool:
    """Whether the segment may have rows both inside and outside these days."""
    window = record.segment.slice
    if not (record.segment.closes_at and isinstance(window, KeyRange)):
        return bool(record.data_file.rows)
    before = days.start is not None and _in_order(window.stop, days.start)
    after = days.stop is not None and _in_order(days.stop, window.start)
    return bool(record.data_file.rows) and not (before or after)


def _in_order(first: Any, second: Any) -> bool:
    """Whether `first <= second`, where None is an open end."""
    return first is None or second is None or bool(first <= second)
