"""Plan a table of a database, and compare it with its source. Neither changes anything."""

from collections.abc import Sequence
from dataclasses import replace

from seg_assets.lake.records import KEPT, DataFile, SegmentRecord
from seg_assets.lake.state import State
from seg_assets.lake.writer import columns_of, read_back
from seg_assets.loaders.database.cut import CutTable, cut_table
from seg_assets.loaders.database.plan import describe
from seg_assets.loaders.database.read import Outcomes, SegmentReader
from seg_assets.loaders.database.scope import scope_of
from seg_assets.loaders.database.survey import Survey, assess, survey
from seg_assets.loaders.registry import PendingChanges
from seg_assets.pipeline.options import RunOptions
from seg_assets.pipeline.reports import SegmentVerdict, TablePlan, TableVerdict
from seg_assets.pipeline.snapshots import Snapshots
from seg_assets.sql.dialect import DUCKDB
from seg_assets.sql.predicates import Predicates


def plan(name: str, state: State, snapshots: Snapshots, options: RunOptions) -> TablePlan:
    return describe(assess(cut_table(name, state, snapshots, options), options), options)


def pending_changes(
    name: str, state: State, snapshots: Snapshots, options: RunOptions
) -> PendingChanges:
    published = {record.segment for record in state.records}
    segments = cut_table(name, state, snapshots, options).cut.segments
    return tuple(s.key for s in segments), tuple(s.key for s in segments if s not in published)


def verify(name: str, state: State, snapshots: Snapshots, options: RunOptions) -> TableVerdict:
    table, control = cut_table(name, state, snapshots, options), snapshots.control
    cut, manifest = table.cut, state.manifest
    assert manifest
    if missing := set(columns_of(table.view.schema)) - set(manifest.columns):
        return TableVerdict(
            name, problem=f"the source's column {min(missing)[0]} is new or changed."
        )
    accumulates = table.settings.segmentation.accumulates
    extra = set(manifest.columns) - set(columns_of(table.view.schema))
    if extra and not (accumulates or table.narrowing):
        return TableVerdict(name, problem=f"the source no longer has the column {min(extra)[0]}.")
    if accumulates and manifest.layout != table.layout:
        return TableVerdict(name, problem="its segmentation changed. A run cuts it anew.")

    published = {record.key: record for record in state.records if record.key != KEPT.key}
    scope = scope_of(table, state.waiting(table.layout), options)
    if accumulates and not options.has_dates:
        scope = sorted({*scope, *(i for i, s in enumerate(cut.segments) if s.key in published)})
    found = Survey(table, scope)
    survey(found, prove=False, leftover=False)
    outcomes: Outcomes = dict(found.errors)
    SegmentReader(found, None, control, may_retype=False).run(
        found.to_read, options, outcomes.update
    )

    verdicts = []
    for index in scope:
        key = cut.segments[index].key
        verdicts.append(_compare(key, outcomes[index], published.pop(key, None), table))
    if not accumulates:
        gone = [record for record in published.values() if record.data_file.rows]
        verdicts += [
            SegmentVerdict(r.key, 0, r.data_file.rows, "no longer in the plan") for r in gone
        ]
        data_files = [
            outcome.data_file for outcome in outcomes.values() if isinstance(outcome, SegmentRecord)
        ]
        recut = any(verdict.problem for verdict in verdicts) and len(data_files) == len(scope)
        if recut and _total(data_files) == _total(_in_perimeter(table)):
            # The same rows, cut in other places.
            verdicts = [replace(v, table_rows=v.source_rows, problem=None) for v in verdicts]
    return TableVerdict(name, tuple(verdicts))


def _compare(
    key: str, source: SegmentRecord | str, held: SegmentRecord | None, table: CutTable
) -> SegmentVerdict:
    rows = held.data_file.rows if held else 0
    if isinstance(source, str):
        return SegmentVerdict(key, 0, rows, f"the source cannot be read: {source}")
    problem = None
    if held is None:
        problem = "not loaded" if source.data_file.rows else None
    elif (stored := _stored(held, table)) is None:
        problem = "its file is missing or damaged"
    elif stored.version != source.data_file.version and not (
        held.as_read == source.data_file.version and table.state.examine(held.data_file)
    ):
        problem = "values differ" if stored.rows == source.data_file.rows else "row counts differ"
    return SegmentVerdict(key, source.data_file.rows, rows, problem)


def _stored(record: SegmentRecord, table: CutTable) -> DataFile | None:
    """What the file holds of the source's columns."""
    return read_back(table.state.table.store, record.data_file, table.view.schema)


def _in_perimeter(table: CutTable) -> list[DataFile | None]:
    """What the table holds of a full load's perimeter, which the last run may not have had."""
    state, narrowing = table.state, table.narrowing
    assert state.manifest
    if narrowing is None or narrowing.identity == state.manifest.perimeter:
        return [_stored(r, table) for r in state.records if not (narrowing and r.key == KEPT.key)]
    if not all(map(state.holds, state.records)):
        return [None]
    from seg_assets.lake.rewriting import rewriting  # late: most checks need no DuckDB

    inside = Predicates(DUCKDB, narrowing.key).union([narrowing.slice])
    columns = columns_of(table.view.schema)
    with rewriting(state.table, table.project.timezone) as rewriter:
        paths = state.manifest.paths
        return [rewriter.regroup(paths, (columns, columns), where=inside, write=False)[0]]


def _total(data_files: Sequence[DataFile | None]) -> tuple[int, int] | None:
    if None in data_files:
        return None
    return sum(p.rows for p in data_files if p), sum(p.digest for p in data_files if p) % 2**64
