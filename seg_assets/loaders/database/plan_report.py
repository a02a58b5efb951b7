"""Turn a table's read plan into the report that `seg-assets plan` prints, with its warnings."""

from contextlib import suppress
from math import ceil

from seg_assets.core.errors import LoadError
from seg_assets.core.protocols import Tally
from seg_assets.core.slices import KeyRange
from seg_assets.core.values import NULL_SEGMENT
from seg_assets.lake.records import Columns
from seg_assets.loaders.database.cut import CutTable
from seg_assets.loaders.database.overlap import is_within, overlaps
from seg_assets.loaders.database.plan import ReadPlan
from seg_assets.pipeline.drift import column_changes
from seg_assets.pipeline.reports import SegmentPlan, TablePlan, shortened

_SKEW = 3
_FEWEST_SKEWED_ROWS = 100


def report_of(plan: ReadPlan) -> TablePlan:
    survey = plan.survey
    table, cut = survey.table, survey.table.cut
    segments = tuple(
        SegmentPlan(
            cut.segments[index].key,
            shortened(table.view.condition(cut, index)),
            survey.tallies.get(index, Tally(0)).rows,
            index not in plan.unchanged,
            plan.reasons[index],
        )
        for index in survey.scope
    )
    tasks = ceil(sum(segment.read for segment in segments) / cut.segments_per_task)
    workers = table.workers
    warnings = [
        _skew_warning(table, segments),
        _index_warning(table),
        _workers_warning(table, workers),
        _start_warning(table),
        _primary_key_warning(table),
        *table.view.warnings,
    ]
    return TablePlan(
        name=table.name,
        strategy=table.settings.segmentation.type,
        tasks=tasks,
        segments=segments,
        keys=tuple(segment.key for segment in cut.segments),
        left_out=survey.left_out,
        workers=max(min(workers, tasks), 1),
        consistency=table.view.consistency,
        warnings=tuple(filter(None, warnings)),
        columns=column_changes(table.state.manifest, _next_columns(table)),
        next_columns=_next_columns(table),
    )


def _next_columns(table: CutTable) -> Columns:
    """The source's columns, and those that kept rows may still have."""
    manifest, names = table.state.manifest, {name.lower() for name, _ in table.columns}
    if manifest is None or not (table.settings.segmentation.accumulates or table.narrowing):
        return table.columns
    return table.columns + tuple(c for c in manifest.columns if c[0].lower() not in names)


def _skew_warning(table: CutTable, segments: tuple[SegmentPlan, ...]) -> str | None:
    counted = [segment for segment in segments if segment.rows or segment.key != NULL_SEGMENT]
    key, narrowing = table.cut.key, table.narrowing
    key = table.view.in_lake(key) if key and narrowing else None
    is_on_key = narrowing and key and key.identity == narrowing.key.identity
    if narrowing and is_on_key and isinstance(narrowing.slice, KeyRange):
        # A range that the perimeter cuts short, or leaves out, says nothing about the balance.
        ranges = (s for s in table.cut.segments if isinstance(s.slice, KeyRange))
        counts = is_within if narrowing.in_place else overlaps
        left_out = {s.key for s in ranges if not counts(s.slice, narrowing.slice)}
        counted = [segment for segment in counted if segment.key not in left_out]
    total = sum(segment.rows or 0 for segment in counted)
    if len(counted) < 2 or total < _FEWEST_SKEWED_ROWS:
        return None
    largest = max(counted, key=lambda segment: segment.rows or 0)
    share = (largest.rows or 0) / total
    if share < min(max(_SKEW / len(counted), 0.25), 0.9):
        return None
    by_width = getattr(table.settings.segmentation, "balance", None) == "width"
    return (
        f"the segments are skewed: {largest.key} has {share:.0%} of the rows, and one worker "
        f"reads it. {'Set `balance: rows`' if by_width else 'Split it further'}, or use `auto`."
    )


def _index_warning(table: CutTable) -> str | None:
    key = table.cut.key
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


def _workers_warning(table: CutTable, workers: int) -> str | None:
    options = table.options
    connection = table.settings.source.connection
    limit = table.project.max_parallel(table.name)
    if limit and options.workers and options.workers > limit:
        return f"{options.workers} workers were asked for, and `max_parallel` allows {limit}."
    free = table.view.free_connections() if min(workers, len(table.cut.segments)) > 1 else None
    if free is None or workers <= free:
        return None
    return (
        f"{workers} workers are more than the database can serve: it has {max(free, 0)} "
        f"connections free. Lower `connections.{connection}.max_parallel` or --workers."
    )


def _start_warning(table: CutTable) -> str | None:
    """Warn of rows before `start`. Only the first load does, since counting may take a scan."""
    cut = table.cut
    start = getattr(table.settings.segmentation, "start", None)
    if table.state.manifest or not start or not isinstance(first := cut.slices[0], KeyRange):
        return None
    with suppress(LoadError):  # the load does not depend on these rows
        if rows := table.view.count(cut.key, KeyRange(stop=first.start)):
            return f"{rows:,} rows are before `start`, {start}. Move it back to load them too."
    return None


def _primary_key_warning(table: CutTable) -> str | None:
    settings = table.settings
    if not settings.primary_key or settings.segmentation.accumulates or table.narrowing:
        return None
    listed = table.project.found.members.get(table.name)
    if listed and not table.project.databases[listed[0]].sets(table.name, "primary_key"):
        return None
    return "`primary_key` removes no row from a full load, which holds what the source holds."
