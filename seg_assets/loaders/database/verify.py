"""Compare a database's table with its source, value by value. Changes nothing."""

from collections.abc import Sequence
from dataclasses import replace

from seg_assets.lake.records import KEPT, DataFile, SegmentRecord
from seg_assets.lake.writer import read_back
from seg_assets.loaders.database.cut import CutTable
from seg_assets.loaders.database.kept_ranges import has_same_ranges, range_label
from seg_assets.loaders.database.overlap import overlaps
from seg_assets.loaders.database.read import Outcomes, SegmentReader, results_of
from seg_assets.loaders.database.scope import scope_of
from seg_assets.loaders.database.survey import Survey
from seg_assets.pipeline.compare import DAMAGED, compare_segments
from seg_assets.pipeline.contracts import SegmentResult
from seg_assets.pipeline.reports import SegmentVerdict, TableVerdict
from seg_assets.sql.dialect import DUCKDB
from seg_assets.sql.predicates import Predicates


def verify(table: CutTable) -> TableVerdict:
    name, state, options = table.name, table.state, table.options
    cut, manifest = table.cut, state.manifest
    assert manifest
    if missing := set(table.columns) - set(manifest.columns):
        return TableVerdict(
            name, problem=f"the source's column {min(missing)[0]} is new or changed."
        )
    accumulates = table.settings.segmentation.accumulates
    extra = set(manifest.columns) - set(table.columns)
    if extra and not (accumulates or table.narrowing):
        return TableVerdict(name, problem=f"the source no longer has the column {min(extra)[0]}.")
    if accumulates and manifest.layout != table.layout:
        return TableVerdict(name, problem="its segmentation changed. Run it first.")

    scope = scope_of(table, state.staged(table.layout))
    if accumulates and not options.has_dates:
        scope = sorted({*scope, *(i for i, s in enumerate(cut.segments) if s.key in state.by_key)})
    survey = Survey(table, scope)
    survey.run(prove=False, count_left_out=False)
    outcomes: Outcomes = dict(survey.errors)
    for finished in SegmentReader(survey, None, may_retype=False).run(survey.counted):
        outcomes |= finished
    results = results_of(cut, {index: outcomes[index] for index in scope}, was_read=True)
    if accumulates:
        return TableVerdict(name, compare_segments(state, results, None))
    if table.days_in_place:
        return TableVerdict(name, _compare_days(table, dict(zip(scope, results, strict=True))))
    verdicts = compare_segments(state, results, {KEPT.key, *(result.key for result in results)})
    read = [result.record.data_file for result in results if result.record]
    differs = any(verdict.problem for verdict in verdicts) and len(read) == len(scope)
    if differs and _total(read) == _total(_in_perimeter(table)):
        # The same rows, cut in other places.
        verdicts = tuple(replace(v, table_rows=v.source_rows, problem=None) for v in verdicts)
    return TableVerdict(name, verdicts)


def _compare_days(table: CutTable, results: dict[int, SegmentResult]) -> tuple[SegmentVerdict, ...]:
    """Compare what each range has of the days. `results` are by the segment's index."""
    from seg_assets.lake.rewriting import rewriting  # late: most checks need no DuckDB

    state, narrowing, segments = table.state, table.narrowing, [*table.cut.segments, KEPT]
    assert narrowing
    records = [
        record
        for record in state.records
        if record.key == KEPT.key
        or not has_same_ranges(table)
        or overlaps(record.segment.slice, narrowing.slice)
    ]
    if damaged := [r for r in records if not (state.holds(r) and state.is_sound(r.data_file))]:
        return tuple(SegmentVerdict(r.key, 0, r.data_file.rows, DAMAGED) for r in damaged)
    with rewriting(state.table, table.project.timezone) as rewriter:
        stored = rewriter.regroup(
            (record.data_file.path for record in records),
            (table.columns, table.columns),
            range_label(table),
            range(len(segments)),
            Predicates(DUCKDB, narrowing.key).union([narrowing.slice]),
            write=False,
        )
    verdicts = []
    for index, segment in enumerate(segments):
        result, rows = results.get(index), stored[index].rows
        read = result.record.data_file if result and result.record else DataFile(table.columns)
        problem = None
        if result and result.error:
            problem = f"the source cannot be read: {result.error}"
        elif (read.rows, read.digest) != (rows, stored[index].digest):
            problem = "values differ" if read.rows == rows else "row counts differ"
        if result or problem:
            verdicts.append(SegmentVerdict(segment.key, read.rows, rows, problem))
    return tuple(verdicts)


def _read_back(record: SegmentRecord, table: CutTable) -> DataFile | None:
    """The record's file as it is read back, in the source's columns. None if it is damaged."""
    return read_back(table.state.table.store, record.data_file, table.view.schema)


def _in_perimeter(table: CutTable) -> list[DataFile | None]:
    """The published rows inside a full load's perimeter, which may differ from the last run's."""
    state, narrowing = table.state, table.narrowing
    assert state.manifest
    if narrowing is None or (
        narrowing.identity == state.manifest.perimeter and not state.manifest.kept_ranges
    ):
        return [
            _read_back(r, table) for r in state.records if not (narrowing and r.key == KEPT.key)
        ]
    if not all(map(state.holds, state.records)):
        return [None]
    from seg_assets.lake.rewriting import rewriting  # late: most checks need no DuckDB

    inside = Predicates(DUCKDB, narrowing.key).union([narrowing.slice])
    columns = table.columns
    with rewriting(state.table, table.project.timezone) as rewriter:
        paths = state.manifest.paths
        return [rewriter.regroup(paths, (columns, columns), where=inside, write=False)[0]]


def _total(data_files: Sequence[DataFile | None]) -> tuple[int, int] | None:
    """The row count and the digest of these files together. None if one is damaged."""
    if None in data_files:
        return None
    files = [data_file for data_file in data_files if data_file]
    return sum(file.rows for file in files), sum(file.digest for file in files) % 2**64
