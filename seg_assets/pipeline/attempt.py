"""One attempt at one table, and what it has to tell so far."""

from abc import ABC, abstractmethod
from dataclasses import replace

from seg_assets.core.errors import LoadError
from seg_assets.lake.records import DataFile, Manifest
from seg_assets.lake.state import State
from seg_assets.pipeline.options import RunOptions
from seg_assets.pipeline.other_tools import check_foreign_rows
from seg_assets.pipeline.reports import (
    ColumnProfile,
    Event,
    Outcome,
    SegmentPlan,
    SegmentRun,
    TablePlan,
    TableRun,
)
from seg_assets.pipeline.snapshots import Snapshots
from seg_assets.runtime.control import RunControl

_FAILURES_NAMED = 3


class Attempt(ABC):
    def __init__(self, name: str, options: RunOptions, control: RunControl[Event]) -> None:
        self.name, self.options, self.control = name, options, control
        self.planned: dict[str, SegmentPlan] = {}
        self.segments: dict[str, SegmentRun] = {}
        self.totals = TableRun(name)
        self._read_by_shares: set[tuple[str, str]] = set()

    def run(self, state: State, snapshots: Snapshots, *, thorough: bool) -> TableRun:
        if manifest := state.manifest:
            self.totals = TableRun(self.name, rows=manifest.rows, version=manifest.version)
        staged = (record for note in state.notes.values() for record in note.records)
        self._read_by_shares = {
            (r.key, r.data_file.version) for r in staged if self.options.has_read(r.checked_at)
        }
        options, published = self.options, state.published
        if published and self.name not in options.stage_only:
            if options.full and published.manifest.keeps_rows and not options.is_partial:
                # A damaged file may have kept its size, and its rows may be carried over.
                for record in state.records:
                    self.control.check()
                    state.examine(record.data_file)
            if not options.allow_shrink:
                check_foreign_rows(snapshots.project, state)
        report = self._run(state, snapshots, thorough=thorough)
        if report.published and (changes := state.foreign_changes):
            return replace(report, warnings=(*report.warnings, f"{changes}. That is undone."))
        return report

    @abstractmethod
    def _run(self, state: State, snapshots: Snapshots, *, thorough: bool) -> TableRun: ...

    def announce(self, plan: TablePlan) -> None:
        self.planned = {segment.key: segment for segment in plan.segments}
        self.segments = {key: run for key, run in self.segments.items() if key in self.planned}
        self.control.emit(plan)
        for key in sorted(set(self.options.picked.get(self.name, ())) - set(plan.keys)):
            error = "the plan has no such segment any more. Materialise the table itself."
            self.tell(key, error, "failed")

    def tell(self, key: str, result: DataFile | str, outcome: Outcome) -> None:
        """A segment's rows, or its error."""
        plan = self.planned.get(key) or SegmentPlan(key, "", 0, True, "it was picked")
        if isinstance(result, DataFile) and (key, result.version) in self._read_by_shares:
            outcome = "read"
        run = SegmentRun(self.name, key, outcome, plan.filter, plan.reason)
        if isinstance(result, str):
            run = replace(run, error=result)
        else:
            profile = {name: ColumnProfile(*column) for name, column in result.profile.items()}
            version, size = result.version, result.size
            run = replace(run, rows=result.rows, bytes=size, version=version, profile=profile)
        self.segments[key] = run
        self.control.emit(run)

    def check_failures(self) -> None:
        if failed := [segment for segment in self.segments.values() if segment.error]:
            keys = ", ".join(segment.key for segment in failed[:_FAILURES_NAMED])
            more = ", ..." if len(failed) > _FAILURES_NAMED else ""
            raise LoadError(
                f"{len(failed):,} of {len(self.segments):,} segments failed ({keys}{more}), so "
                f"the table is as it was. {failed[0].key}: {failed[0].error}"
            )

    def report(self) -> TableRun:
        order = [*self.planned, *(self.segments.keys() - self.planned.keys())]
        segments = tuple(self.segments[key] for key in order if key in self.segments)
        loaded = self.totals.loaded_rows or sum(segment.rows for segment in segments)
        return replace(self.totals, segments=segments, loaded_rows=loaded)

    def published(self, manifest: Manifest, *, changed: bool) -> TableRun:
        rows, version = manifest.rows, manifest.version
        return replace(self.report(), published=True, changed=changed, rows=rows, version=version)
