"""Load a table of a database under one snapshot, reading only the segments that changed."""

from collections.abc import Sequence
from contextlib import closing
from functools import cached_property

from seg_assets.lake.records import SegmentRecord
from seg_assets.loaders.database.assemble import assemble
from seg_assets.loaders.database.cut import CutTable, cut_table
from seg_assets.loaders.database.plan import ReadPlan, plan_reads
from seg_assets.loaders.database.plan_report import report_of
from seg_assets.loaders.database.read import SegmentReader, results_of
from seg_assets.loaders.database.verify import verify
from seg_assets.pipeline.check import without_duplicate_file
from seg_assets.pipeline.contracts import (
    Draft,
    DropDays,
    DropRequest,
    PendingChanges,
    Reading,
    TableContext,
    refuse_drop,
)
from seg_assets.pipeline.mode_context import date_column
from seg_assets.pipeline.reports import TablePlan, TableVerdict


class DatabaseLoader:
    """The loader for SQL engines, OpenSearch and Cassandra. One failed segment blocks the table."""

    def __init__(self, context: TableContext) -> None:
        self._context = context
        self._records: dict[int, SegmentRecord] = {}

    @cached_property
    def _table(self) -> CutTable:
        return cut_table(self._context)

    @cached_property
    def _plan(self) -> ReadPlan:
        return plan_reads(self._table)

    def plan(self) -> TablePlan:
        return report_of(self._plan)

    def read(self) -> Reading:
        context, plan, cut = self._context, self._plan, self._table.cut
        state, options = context.state, context.options
        self._records |= plan.unchanged
        yield results_of(cut, {**plan.unchanged, **plan.survey.errors}, was_read=False)
        reader = SegmentReader(plan.survey, state.table.store, may_retype=not context.thorough)
        with closing(reader.run(plan.to_read, plan.bases)) as scans:
            for outcomes in scans:
                for index, outcome in outcomes.items():
                    if isinstance(outcome, SegmentRecord):
                        record = without_duplicate_file(outcome, state, options)
                        outcomes[index] = self._records[index] = record
                yield results_of(cut, outcomes, was_read=True)

    def publishes_around_failures(self) -> bool:
        return False

    def assemble(self) -> Draft:
        fresh = [self._records[index] for index in self._plan.survey.scope]
        return Draft(assemble(self._table, fresh), source_names=self._table.view.source_columns)

    def verify(self) -> TableVerdict:
        return verify(self._table)

    def pending_changes(self) -> PendingChanges:
        """Segments that are new, such as those of a value that a reference table has gained."""
        published = {record.segment for record in self._context.state.records}
        segments = self._table.cut.segments
        new = tuple(segment.key for segment in segments if segment not in published)
        return PendingChanges(tuple(segment.key for segment in segments), new)

    def without(self, request: DropRequest) -> Sequence[SegmentRecord]:
        column = date_column(self._context.project.tables[self._context.name])
        if not (column and isinstance(request, DropDays)):
            refuse_drop(request)
        from seg_assets.loaders.database.drop import without_days  # late: it needs DuckDB

        return without_days(self._table, column, request)
