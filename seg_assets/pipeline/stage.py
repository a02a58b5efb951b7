"""Stage finished segments: list them in the journal, so that a later run need not read them."""

import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from typing import Self

from seg_assets.core.errors import LoadError
from seg_assets.lake.records import Failure, JournalEntry, Manifest, SegmentRecord
from seg_assets.lake.state import Staged
from seg_assets.pipeline.column_rules import applied_rules
from seg_assets.pipeline.contracts import SegmentResult, TableContext
from seg_assets.pipeline.kept_rows_guard import keep_rules_of
from seg_assets.pipeline.reporter import TableReporter
from seg_assets.pipeline.reports import TablePlan
from seg_assets.pipeline.sizes import is_large

_QUICK_SECONDS = 1


class Stage:
    """Takes what a loader reads. If an attempt ends early, its finished reads are still staged."""

    def __init__(self, context: TableContext, reporter: TableReporter) -> None:
        self._context, self._reporter = context, reporter
        self._layout = context.layout
        self._is_picked = context.options.picks(context.name)
        self._seconds = context.project.kind(context.name).journal_seconds
        is_table = context.name in context.project.tables
        self._keep_rules = keep_rules_of(context.project, context.name) if is_table else None
        self._rules = applied_rules(context.project, context.name)
        self._records: list[SegmentRecord] = []
        self._failures: list[Failure] = []
        self._written_at = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(LoadError):  # the error that ended the attempt is the one to report
            self.flush()

    def add(self, results: Sequence[SegmentResult] | TablePlan) -> None:
        if isinstance(results, TablePlan):
            self._reporter.planned(results)
            return
        now = datetime.now(UTC)
        self._records += [r.record for r in results if r.record and self._is_new(r)]
        self._failures += [Failure(r.key, r.error, now) for r in results if r.error]
        if time.monotonic() - self._written_at >= self._seconds and not self._commit_is_near:
            self.flush()
        for result in results:
            self._reporter.finished(result)

    def end_of_reads(self) -> None:
        if not self._commit_is_near:
            self.flush()

    @property
    def _commit_is_near(self) -> bool:
        """Whether the whole table was one quick read, which costs no more than staging it.

        It is then staged only if the attempt ends without a commit.
        """
        context, plan = self._context, self._reporter.plan
        return (
            len(plan.keys) == 1
            and context.project.kind(context.name).counts_rows
            and not (context.stage_only or self._reporter.failed_segments or self._failures)
            and not is_large(context, plan)
            and time.monotonic() - self._written_at < _QUICK_SECONDS
        )

    def flush(self) -> None:
        records, failures = tuple(self._records), tuple(self._failures)
        self._records, self._failures, self._written_at = [], [], time.monotonic()
        if records or failures:
            entry = JournalEntry(
                self._layout,
                records,
                failures,
                self._is_picked,
                None,
                self._keep_rules,
                self._rules,
            )
            self._context.state.add_entry(entry)

    def compact(self) -> None:
        """After a failed run, leave in the journal only the latest entry on each segment."""
        self._context.state.compact_journal(
            self._layout, self._reporter.plan.keys, self._keep_rules, self._rules
        )

    def clear(self, published: Manifest) -> None:
        """After a commit, leave in the journal only the segments that it has not settled."""
        plan, self._records = self._reporter.plan, []
        unsettled = set(plan.keys) - {segment.key for segment in plan.segments}
        unsettled.update(segment.key for segment in self._reporter.failed_segments)
        unsettled.update(r.key for r in published.records if any(m.failed for m in r.members))
        with suppress(LoadError):  # an entry that is older than the manifest has no effect
            self._context.state.compact_journal(
                self._layout, unsettled, self._keep_rules, self._rules
            )

    def _is_new(self, result: SegmentResult) -> bool:
        if result.was_read or result.needs_staging:
            return True
        # An unchanged segment has to clear its earlier failure, or to be marked as picked.
        earlier = self._earlier
        was_staged = self._is_picked and result.key in earlier.records
        return not result.error and (result.key in earlier.failures or was_staged)

    @cached_property
    def _earlier(self) -> Staged:
        return self._context.state.staged(self._layout)
