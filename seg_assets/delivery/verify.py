"""Compare a destination with the published table, value by value. Changes nothing."""

from typing import Any

import pyarrow as pa

from seg_assets.config.project import Project
from seg_assets.core.errors import LoadError
from seg_assets.delivery.exact_slices import with_exact_slices
from seg_assets.delivery.losses import describe_lost, lost_columns
from seg_assets.delivery.opening import target_of, with_columns
from seg_assets.delivery.read_back import comparable_columns, target_digest
from seg_assets.delivery.row_filters import filter_of, mixed_segments, segments_in_perimeter
from seg_assets.delivery.versions import Versions, version_of
from seg_assets.destinations.ledger import Ledger
from seg_assets.destinations.row_filters import ALL_ROWS, RowFilter
from seg_assets.lake.records import Columns, DataFile, Manifest
from seg_assets.lake.state import State
from seg_assets.lake.writer import columns_of, read_back
from seg_assets.pipeline.reports import SegmentVerdict
from seg_assets.pipeline.snapshots import Snapshots
from seg_assets.runtime.control import RunControl

KEY = "(destination)"


def lags(project: Project, name: str, state: State) -> bool:
    """Whether the target lacks the published version of the table. True if it cannot be reached."""
    control: RunControl[Any] = RunControl()
    try:
        with target_of(project, name, control) as target:
            last = Ledger(target).last_merge()
            return state.manifest is not None and last != version_of(state.manifest)
    except LoadError:
        return state.manifest is not None


def verify_destination(name: str, state: State, snapshots: Snapshots) -> SegmentVerdict:
    """Compare the number and the digest of the target's rows with the lake's."""
    assert state.manifest
    project, manifest = snapshots.project, with_exact_slices(state)
    data_files = [record.data_file for record in segments_in_perimeter(manifest)]
    rows = sum(data_file.rows for data_file in data_files)
    with target_of(project, name, snapshots.control) as target:
        target = with_columns(target, manifest)
        delivered = Versions(state.table).delivered(Ledger(target).last_merge())
        if delivered and (lost := lost_columns(project, name, target, manifest, delivered[0])):
            return SegmentVerdict(KEY, rows, target.count(ALL_ROWS), describe_lost(lost))
        if missing := [column.name for column in target.columns if not column.exists]:
            problem = f"has no column {missing[0]}" if target.exists else "does not exist"
            return SegmentVerdict(KEY, rows, 0, f"{target.name} {problem}")
        columns, perimeter = comparable_columns(target, manifest), filter_of(manifest)
        row_filter = ALL_ROWS if perimeter is None else perimeter
        schema = pa.schema(column.source for column in columns)
        mixed = _mixed_rows(project, state, manifest, columns_of(schema), row_filter)
        rows += mixed.rows
        if (target_rows := target.count(row_filter)) != rows or not columns:
            return SegmentVerdict(
                KEY, rows, target_rows, None if target_rows == rows else "row counts differ"
            )
        digest = target_digest(target, columns, row_filter, snapshots)
    stored = [
        read_back(state.table.store, data_file, schema)
        for data_file in data_files
        if data_file.rows
    ]
    same = digest == sum(data_file.digest for data_file in (*stored, mixed) if data_file) % 2**64
    return SegmentVerdict(KEY, rows, target_rows, None if same else "values differ")


def _mixed_rows(
    project: Project, state: State, manifest: Manifest, compared: Columns, row_filter: RowFilter
) -> DataFile:
    """The count and the digest of the rows that kept segments have inside the perimeter."""
    if not (mixed := mixed_segments(manifest)):
        return DataFile(compared)
    from seg_assets.delivery.comparing import summary_within  # late: it needs DuckDB
    from seg_assets.lake.rewriting import rewriting

    with rewriting(state.table, project.timezone) as rewriter:
        columns = manifest.columns
        return summary_within(rewriter, mixed, columns, row_filter, compared or columns)
