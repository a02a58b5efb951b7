"""Put a run's segments together with the kept rows, as one manifest.

This module never reads a source. Every segment that it is given agrees with the run's snapshot.
"""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

from seg_assets.lake.records import KEPT, Border, Columns, Manifest, SegmentRecord
from seg_assets.lake.table import is_intact
from seg_assets.loaders.database.cut import CutTable
from seg_assets.loaders.database.kept_rows import kept_records
from seg_assets.pipeline.border import border_on

if TYPE_CHECKING:
    from seg_assets.lake.rewriting import Rewriter


def assemble(table: CutTable, fresh: Sequence[SegmentRecord]) -> Manifest:
    """The manifest to publish. `fresh` has a record for each segment in the run's scope."""
    settings, state, cut = table.settings, table.state, table.cut
    with ExitStack() as stack:

        @cache
        def rewriter() -> "Rewriter":
            from seg_assets.lake.rewriting import rewriting  # late: most runs need no DuckDB

            return stack.enter_context(rewriting(state.table, table.project.timezone))

        kept, columns = kept_records(table, fresh, rewriter)
    # A full load holds what the source holds, with any repeated keys.
    keeps_rows = settings.segmentation.accumulates or (kept and not table.days_in_place)
    primary_key = settings.primary_key if keeps_rows else ()
    by_key = {record.key: record for record in (*fresh, *kept)}
    records = [
        _without_expired_patch(record, table)
        for record in by_key.values()
        if record.key != KEPT.key or record.data_file.rows
    ]
    places = {segment.key: index for index, segment in enumerate(cut.segments)}
    records.sort(
        key=lambda r: (
            r.key == KEPT.key,
            r.segment.closes_at or table.snapshot_at,
            places.get(r.key, -1),
        )
    )
    return Manifest(
        columns,
        tuple(records),
        table.snapshot_at,
        table.layout,
        cut.key.identity if cut.key else "",
        table.narrowing.identity if table.narrowing else "",
        primary_key,
        {"types": types} if (types := table.view.source_types) else {},
        _border(table, columns),
        row_key=table.view.row_key,
        kept_ranges=frozenset(r.key for r in kept if table.days_in_place and r.key != KEPT.key),
    )


def _without_expired_patch(record: SegmentRecord, table: CutTable) -> SegmentRecord:
    """A patch holds deleted rows, so it goes when their retention ends. So does a lost one."""
    state, patch = table.state, record.data_file.patch
    published = state.by_key.get(record.key)
    if patch is None or published is None or published.data_file.patch != patch:
        return record
    horizon = time.time() - table.settings.retention_days * 86_400
    files = [file for file in (patch.removed, patch.added) if file.path]
    if all(
        is_intact(f, state.files) and state.files[f.path or ""].modified > horizon for f in files
    ):
        return record
    return replace(record, data_file=replace(record.data_file, patch=None))


def _border(table: CutTable, columns: Columns) -> Border | None:
    """The published column that the table's windows or its perimeter are on, if any."""
    key, narrowing = table.cut.key, table.narrowing
    if narrowing:
        key = narrowing.key
    else:
        key = table.view.in_lake(key) if key and table.settings.segmentation.accumulates else None
    if key is None:
        return None
    zone = "UTC" if "AT TIME ZONE" in key.sql[0] else table.project.timezone.key
    return border_on(key, columns, zone, narrowing.slice if narrowing else None)
