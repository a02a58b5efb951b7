"""An assessment as a plan for people to read."""

from contextlib import suppress
from math import ceil

from seg_assets.core.errors import LoadError
from seg_assets.core.protocols import Tally
from seg_assets.core.slices import KeyRange
from seg_assets.core.values import NULL_SEGMENT
from seg_assets.loaders.database.scans import workers_for
from seg_assets.loaders.database.survey import Survey
from seg_assets.pipeline.options import RunOptions
from seg_assets.pipeline.reports import SegmentPlan, TablePlan, shortened

_SKEW = 3
_FEWEST_SKEWED_ROWS = 100


def describe(found: Survey, options: RunOptions) -> TablePlan:
    table, cut = found.table, found.table.cut
    segments = tuple(
        SegmentPlan(
            cut.segments[index].key,
            shortened(table.view.condition(cut, index)),
            found.tallies.get(index, Tally(0)).rows,
            index not in found.current,
            found.reasons[index],
        )
        for index in found.scope
    )
    tasks = ceil(sum(segment.read for segment in segments) / cut.segments_per_task)
    workers = workers_for(found, options)
    warnings = [_skew(found, segments), _no_index(found), _crowding(found, options)]
    warnings += [_before_start(found), _idle_key(found), *table.view.warnings]
    return TablePlan(
        table.name,
        table.settings.segmentation.type,
        tasks,
        segments,
        tuple(segment.key for segment in cut.segments),
        found.left_out,
        max(min(workers, tasks), 1),
        table.view.consistency,
        tuple(filter(None, warnings)),
    )


def _skew(found: Survey, segments: tuple[SegmentPlan, ...]) -> str | None:
    counted = [segment for segment in segments if segment.rows or segment.key != NULL_SEGMENT]
    total = sum(segment.rows or 0 for segment in counted)
    if len(counted) < 2 or total < _FEWEST_SKEWED_ROWS:
        return None
    largest = max(counted, key=lambda segment: segment.rows or 0)
    share = (largest.rows or 0) / total
    if share < min(max(_SKEW / len(counted), 0.25), 0.9):
        return None
    by_width = getattr(found.table.settings.segmentation, "balance", None) == "width"
    return (
        f"the segments are skewed: {largest.key} has {share:.0%} of the rows, and one worker "
        f"reads it. {'Set `balance: rows`' if by_width else 'Split it further'}, or use `auto`."
    )


def _no_index(found: Survey) -> str | None:
    table, key = found.table, found.table.cut.key
    if (
        key is None
        or key.indexed
        or len(table.cut.segments) < 2
        or getattr(table.settings.source, "query", None)
    ):
        return None
    shared = "Segments share their scans, but an" if table.view.labels_rows(table.cut) else "An"
    return (
        f"there is no index on {key.name}, so each scan reads the whole table. "
        f"{shared} index would make small loads quicker."
    )


def _crowding(found: Survey, options: RunOptions) -> str | None:
    workers = workers_for(found, options)
    connection = found.table.settings.source.connection
    limit = found.table.project.max_parallel(found.table.name)
    if limit and options.workers and options.workers > limit:
        return f"{options.workers} workers were asked for, and `max_parallel` allows {limit}."
    free = found.table.view.free_connections() if workers > 1 else None
    if free is None or workers <= free:
        return None
    return (
        f"{workers} workers are more than the database can serve: it has {max(free, 0)} "
        f"connections free. Lower `connections.{connection}.max_parallel` or --workers."
    )


def _before_start(found: Survey) -> str | None:
    """Only before the first load, since counting may take a scan."""
    table, cut = found.table, found.table.cut
    start = getattr(table.settings.segmentation, "start", None)
    if table.state.manifest or not start or not isinstance(first := cut.slices[0], KeyRange):
        return None
    with suppress(LoadError):  # the load does not depend on these rows
        if rows := table.view.count(cut.key, KeyRange(stop=first.start)):
            return f"{rows:,} rows are before `start`, {start}. Move it back to load them too."
    return None


def _idle_key(found: Survey) -> str | None:
    settings = found.table.settings
    if not settings.primary_key or settings.segmentation.accumulates or found.table.narrowing:
        return None
    return "`primary_key` removes no row from a full load, which holds what the source holds."
