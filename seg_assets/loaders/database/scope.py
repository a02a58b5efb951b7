"""Choose the segments that a run covers, from its perimeter and its options."""

from seg_assets.core.plan import Segment
from seg_assets.lake.state import Staged
from seg_assets.loaders.database.coverage import checked_windows
from seg_assets.loaders.database.cut import CutTable
from seg_assets.loaders.database.overlap import overlaps
from seg_assets.pipeline.windows import fills_holes, windows_asked


def scope_of(table: CutTable, staged: Staged) -> list[int]:
    """The indexes of the segments that the run surveys, and replaces if they changed."""
    segments, options = table.cut.segments, table.options
    keys = options.only(table.name, (segment.key for segment in segments))
    if table.cut.by_position and options.share:  # only one scan can serve them
        return []
    if table.settings.segmentation.accumulates:
        asked = _asked_windows(table, staged)
        if not table.context.stage_only:
            asked |= staged.picked - staged.failures.keys()
            asked |= _lost_windows(table)
        keys &= asked
    elif days := table.days_in_place:
        keys &= {segment.key for segment in segments if overlaps(segment.slice, days)}
    return [index for index, segment in enumerate(segments) if segment.key in keys]


def _asked_windows(table: CutTable, staged: Staged) -> set[str]:
    options = table.options
    if (picked := options.picked.get(table.name)) is not None:
        return set(picked)
    if options.failed:
        return {*staged.failures, *staged.records}
    if options.waiting_only:
        return set(staged.picked)
    windows, keys = windows_asked(table.cut.segments, table.mode_context)
    if fills_holes(table.settings, options):
        keys |= _missing_windows(table, windows) | staged.failures.keys()
    return keys


def _missing_windows(table: CutTable, windows: tuple[Segment, ...]) -> set[str]:
    """Windows that were never read, or only before they closed."""
    checked = checked_windows(table)
    return {
        window.key
        for window in windows
        if window.key not in checked
        or (window.closes_at and checked[window.key] < window.closes_at)
    }


def _lost_windows(table: CutTable) -> set[str]:
    """Windows whose rows are in no file of the table any more."""
    state = table.state
    return {r.key for r in state.records if state.is_lost(r)}
