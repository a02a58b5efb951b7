"""Decide which segments share a scan, and how many scans run at once."""

from collections.abc import Sequence
from math import ceil

from seg_assets.core.slices import KeyRange
from seg_assets.loaders.database.survey import Survey
from seg_assets.pipeline.options import RunOptions
from seg_assets.runtime.pool import allowed_workers

_SMALL_ROWS = 100_000
_MOST_SHARED_ROWS = 20_000_000  # bounds what a scan sets aside on disk, and what a failure costs
_MOST_SHARED_SEGMENTS = 5_000
# Sorting a row into its segment costs about as much as the source passing over it this often.
_ROUTING_COST = 6
_WORTH_A_PROCESS_CELLS = 1_500_000
_SLOW_SURVEY_SECONDS = 0.5


def workers_for(found: Survey, options: RunOptions) -> int:
    table = found.table
    if table.cut.by_position or not table.view.shareable(table.cut):
        return 1
    return allowed_workers(options.workers, table.project.max_parallel(table.name))


def needs_processes(found: Survey, indexes: Sequence[int], options: RunOptions) -> bool:
    """Whether the reads would outlast the start of a worker."""
    cells = sum(found.tallies[index].rows for index in indexes) * len(found.table.view.schema)
    slow = found.survey_seconds * len(indexes) >= _SLOW_SURVEY_SECONDS * len(found.scope)
    return bool(options.workers) or slow or cells >= _WORTH_A_PROCESS_CELLS


def pack(found: Survey, indexes: Sequence[int], workers: int) -> list[list[int]]:
    """Scans that cover these segments, the largest first. Empty ones may be thrown in."""
    cut = found.table.cut
    rows = {index: tally.rows for index, tally in found.tallies.items()}
    if not indexes or cut.by_position:
        return [list(indexes)] if indexes else []
    if not found.table.view.labels_rows(cut):
        return [[index] for index in indexes]
    total = sum(rows[index] for index in indexes)
    indexed = cut.key is not None and cut.key.indexed
    if indexed:
        alone = _SMALL_ROWS
        target = min(max(_SMALL_ROWS, total // (8 * workers)), ceil(total / workers))
    else:
        alone = max(sum(rows.values()) // _ROUTING_COST, _SMALL_ROWS)
        shared = sum(rows[index] for index in indexes if rows[index] < alone)
        target = ceil(shared / max(workers, ceil(shared / _MOST_SHARED_ROWS)))

    scans = [[index] for index in indexes if rows[index] >= alone and cut.segments_per_task == 1]
    taken = {scan[0] for scan in scans}
    scan: list[int] = []
    size = 0
    for index in (index for index in indexes if index not in taken):
        between = range(scan[-1] + 1, index) if scan else range(0)
        adjacent = all(rows.get(other) == 0 for other in between)
        # An index serves one range well, and many poorly.
        apart = indexed and isinstance(cut.slices[index], KeyRange) and not adjacent
        same_task = (
            bool(scan) and scan[-1] // cut.segments_per_task == index // cut.segments_per_task
        )
        full = size >= target or len(scan) >= _MOST_SHARED_SEGMENTS
        if not scan or apart or (full and not same_task):
            scans.append(scan := [])
            size = 0
        elif adjacent:
            scan += between
        scan.append(index)
        size += rows[index]
    return sorted(scans, key=lambda scan: -sum(rows[index] for index in scan))
