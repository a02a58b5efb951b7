"""Emit the events of one table's run, and sum them up as its `TableRun`."""

from dataclasses import replace

from seg_assets.core.errors import ConfigError, LoadError, SegAssetsError
from seg_assets.lake.commits import ColumnChanges
from seg_assets.lake.records import CheckRecord, Manifest, RowChanges
from seg_assets.lake.state import State
from seg_assets.pipeline.contracts import Draft, SegmentResult, TableContext
from seg_assets.pipeline.drift import column_changes, dropped_warning
from seg_assets.pipeline.reports import (
    CheckResult,
    ColumnProfile,
    SegmentPlan,
    SegmentRun,
    TablePlan,
    TableRun,
)
from seg_assets.pipeline.source_columns import reportable_profile
from seg_assets.pipeline.table_checks import FailedChecksError
from seg_assets.sources.files.options import BadFileError

_FAILURES_NAMED = 3


class TableReporter:
    """What has happened to one table so far. Each attempt starts it afresh."""

    plan: TablePlan

    def __init__(self, name: str) -> None:
        self._run = TableRun(name)
        self._planned: dict[str, SegmentPlan] = {}
        self._segments: dict[str, SegmentRun] = {}
        self._results: dict[str, SegmentResult] = {}
        self._source_rows: int | None = None
        self.state: State | None = None
        """As the last attempt read it from the lake."""
        self.failed_checks: tuple[CheckRecord, ...] = ()
        """What the checks found, if one of them stopped the run."""
        self._failed_rows = ""

    def start(self, context: TableContext) -> None:
        self._context, self.state, self._source_rows = context, context.state, None
        self._planned, self._segments, self._results = {}, {}, {}
        self._run = TableRun(context.name)
        if manifest := context.state.manifest:
            self._run = replace(self._run, rows=manifest.rows, version=manifest.version)
        staged = (record for entry in context.state.journal.values() for record in entry.records)
        self._read_by_shares = {
            (r.key, r.data_file.version) for r in staged if context.options.has_read(r.checked_at)
        }

    def planned(self, plan: TablePlan) -> None:
        context, self.plan = self._context, plan
        self._planned = {segment.key: segment for segment in plan.segments}
        self._segments = {key: run for key, run in self._segments.items() if key in self._planned}
        self._run = replace(self._run, left_out=plan.left_out)
        if context.project.kind(context.name).counts_rows:
            self._source_rows = sum(segment.rows or 0 for segment in plan.segments)
        context.control.emit(plan)
        for key in sorted(set(context.options.picked.get(context.name, ())) - set(plan.keys)):
            error = "the plan has no such segment any more. Materialise the table itself."
            self.finished(SegmentResult(key, error=error))

    def finished(self, result: SegmentResult) -> None:
        key = result.key
        if key not in self._planned and not result.error:
            return  # it lies outside the perimeter, and was only carried over
        plan = self._planned.get(key) or SegmentPlan(key, "", 0, True, "it was picked")
        run = SegmentRun(
            self._run.name, key, "failed", plan.filter, plan.reason, error=result.error
        )
        if result.record and not result.error:
            data_file = result.record.data_file
            profile = reportable_profile(self._context, result.record)
            was_read = result.was_read or (key, data_file.version) in self._read_by_shares
            run = replace(
                run,
                outcome="read" if was_read else "unchanged",
                rows=data_file.rows,
                bytes=data_file.size,
                version=data_file.version,
                profile={name: ColumnProfile(*column) for name, column in profile.items()},
            )
        self._segments[key], self._results[key] = run, result
        self._context.control.emit(run)

    @property
    def error(self) -> str | None:
        """The error as the lake records it, which is without the rows that failed a check."""
        return self._run.error

    @property
    def is_published(self) -> bool:
        return self._run.published

    @property
    def failed_segments(self) -> list[SegmentRun]:
        return [segment for segment in self._segments.values() if segment.error]

    def raise_if_failed(self) -> None:
        if not (failed := self.failed_segments):
            return
        first = failed[0]
        # A file's error starts with its name, which is often its segment's key too.
        is_named = (first.error or "").startswith((f"{first.key}:", f"{first.key},"))
        cause = first.error if is_named else f"{first.key}: {first.error}"
        keys = ""
        if len(failed) > 1:
            more = ", ..." if len(failed) > _FAILURES_NAMED else ""
            keys = f" ({', '.join(segment.key for segment in failed[:_FAILURES_NAMED])}{more})"
        raise LoadError(
            f"{len(failed):,} of {len(self._segments):,} segments failed{keys}, so the table is "
            f"unchanged. {cause}"
        )

    def checked(self, results: tuple[CheckResult, ...]) -> None:
        warnings = tuple(r.summary + r.sample_text for r in results if r.warn and not r.passed)
        self._run = replace(self._run, checks=results, warnings=warnings)

    def published(
        self, manifest: Manifest, draft: Draft, changes: RowChanges | None, *, changed: bool
    ) -> None:
        warnings = draft.warnings + self._run.warnings
        if undone := self._context.state.foreign_changes:
            warnings += (f"{undone}. That is undone.",)
        if dropped := dropped_warning(self._context, manifest):
            warnings += (dropped,)
        self.is_current(manifest)
        self._run = replace(
            self._run,
            changed=changed,
            changes=changes,
            columns=column_changes(self._context.state.manifest, manifest.columns),
            warnings=warnings,
            error=draft.error and f"{self._run.name}: {draft.error}",
            partly_read=sum(bool(r.error and r.was_read) for r in self._results.values()),
        )

    def is_current(self, manifest: Manifest) -> None:
        self._run = replace(
            self._run,
            published=True,
            rows=manifest.rows,
            version=manifest.version,
            changes=RowChanges(),
            columns=ColumnChanges(),
        )

    def warn(self, warning: str) -> None:
        self._run = replace(self._run, warnings=(*self._run.warnings, warning))

    def delivered(self, rows: int) -> None:
        self._run = replace(self._run, sent=rows)

    def failed(self, error: SegAssetsError, message: str) -> None:
        """`message` is the error with its place."""
        if isinstance(error, FailedChecksError):
            self.checked(error.results)
            self.failed_checks, self._failed_rows = error.records, error.rows
        self._run = replace(
            self._run,
            error="\n".join(filter(None, (self._run.error, message))),
            misconfigured=isinstance(error, ConfigError),
            bad_file=isinstance(error, BadFileError),
        )

    def report(self) -> TableRun:
        order = [*self._planned, *(self._segments.keys() - self._planned.keys())]
        results = (self._results.get(key) for key in self._planned)
        loaded = sum(result.record.data_file.rows for result in results if result and result.record)
        return replace(
            self._run,
            error=self.error and self.error + self._failed_rows,
            segments=tuple(self._segments[key] for key in order if key in self._segments),
            source_rows=loaded if self._source_rows is None else self._source_rows,
            loaded_rows=loaded,
        )
