"""Which segments of a cut a run is about."""

from seg_assets.core.plan import Segment
from seg_assets.lake.state import Staged
from seg_assets.loaders.database.coverage import checked_windows
from seg_assets.loaders.database.cut import CutTable
from seg_assets.pipeline.options import RunOptions
from seg_assets.pipeline.windows import fills_holes, windows_asked


def scope_of(table: CutTable, waiting: Staged, options: RunOptions) -> list[int]:
    segments = table.cut.segments
    keys = options.only(table.name, (segment.key for segment in segments))
    if table.cut.by_position and options.share:  # only one scan can serve them
        return []
    if table.settings.segmentation.accumulates:
        asked = _asked_windows(table, waiting, options)
        if table.name not in options.stage_only:
            asked |= waiting.picked - waiting.failures.keys()
            asked |= _damaged(table)
        keys &= asked
    return [index for index, segment in enumerate(segments) if segment.key in keys]


def _asked_windows(table: CutTable, waiting: Staged, options: RunOptions) -> set[str]:
    if (picked := options.picked.get(table.name)) is not None:
        return set(picked)
    if options.failed:
        return {*waiting.failures, *waiting.records}
    if options.waiting_only:
        return set(waiting.picked)
    so_far, keys = windows_asked(table.cut.segments, table.context, options)
    if fills_holes(table.settings, options):
        keys |= _holes(table, so_far) | waiting.failures.keys()
    return keys


def _holes(table: CutTable, windows: tuple[Segment, ...]) -> set[str]:
    """Windows that were never read, or only before they closed."""
    checked = checked_windows(table)
    return {
        w.key
        for w in windows
        if w.key not in checked or (w.closes_at and checked[w.key] < w.closes_at)
    }


def _damaged(table: CutTable) -> set[str]:
    """Windows whose rows are in no file of the table any more."""
    state = table.state
    return {r.key for r in state.records if state.is_lost(r)}
