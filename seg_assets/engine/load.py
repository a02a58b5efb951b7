"""One attempt at one table, under one snapshot."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

from seg_assets.core.errors import LoadError
from seg_assets.engine.assessment import Assessment, assess
from seg_assets.engine.control import Control
from seg_assets.engine.cutting import cut_table
from seg_assets.engine.explaining import describe
from seg_assets.engine.merge import merge, with_known_files
from seg_assets.engine.options import RunOptions
from seg_assets.engine.reads import Outcomes, Reads
from seg_assets.engine.reports import ColumnProfile, Event, SegmentRun, TableRun
from seg_assets.engine.snapshots import Snapshots
from seg_assets.lake.records import Failure, Note, Receipt
from seg_assets.lake.state import State

_FAILURES_NAMED = 3


class Load:
    def __init__(self, name: str, options: RunOptions, control: Control[Event]) -> None:
        self.name, self.options, self.control = name, options, control
        self.segments: dict[str, SegmentRun] = {}
        self.filters: dict[str, str] = {}
        self.receipts: dict[int, Receipt] = {}
        self.totals = TableRun(name)

    def run(self, state: State, snapshots: Snapshots, *, thorough: bool) -> TableRun:
        options = self.options
        if state.manifest:
            self.totals = TableRun(
                self.name, rows=state.manifest.rows, version=state.manifest.version
            )
        table = cut_table(self.name, state, snapshots, options, thorough=thorough)
        found = assess(table, options)
        plan = describe(found, options)
        self.filters = {segment.key: segment.filter for segment in plan.segments}
        source_rows = sum(segment.rows for segment in plan.segments)
        self.totals = replace(self.totals, source_rows=source_rows, left_out=found.left_out)
        self.control.emit(plan)

        for key in sorted(set(options.picked.get(self.name, ())) - set(plan.keys)):
            error = "the plan has no such segment any more. Materialise the table itself."
            self._tell(SegmentRun(self.name, key, "failed", "", "it was picked", error=error))
        self._take(found, {**found.current, **found.errors})
        reads = Reads(found, state.table.store, self.control, may_retype=not thorough)
        reads.run(found.to_read, options, lambda outcomes: self._take(found, outcomes))

        read_only = self.name in options.read_only
        if failed := [segment for segment in self.segments.values() if segment.error]:
            if not read_only:
                state.tidy(table.layout, plan.keys)
            raise LoadError(_failures(failed, len(self.segments)))
        if read_only:
            return self.report()
        self.control.check()
        fresh = [self.receipts[index] for index in found.scope]
        manifest, changed = merge(table, fresh, allow_shrink=options.allow_shrink)
        with suppress(LoadError):  # a note that is older than the manifest has no effect
            state.tidy(table.layout, set(plan.keys) - self.filters.keys())
        return replace(
            self.report(),
            published=True,
            changed=changed,
            rows=manifest.rows,
            version=manifest.version,
        )

    def report(self) -> TableRun:
        order = [*self.filters, *(self.segments.keys() - self.filters.keys())]
        return replace(
            self.totals,
            segments=tuple(self.segments[key] for key in order if key in self.segments),
            loaded_rows=sum(receipt.part.rows for receipt in self.receipts.values()),
        )

    def _take(self, found: Assessment, outcomes: Outcomes) -> None:
        """Put finished segments in the journal, so that a later run can keep them, and tell."""
        table, state = found.table, found.table.state
        segments = table.cut.segments
        done = {index: r for index, r in outcomes.items() if isinstance(r, Receipt)}
        if self.options.full:
            # A file can be damaged and keep its size, and `--full` is the way to replace it.
            for index, receipt in done.items():
                old = state.by_key.get(receipt.key)
                if old and old.part.version == receipt.part.version and index not in found.current:
                    state.examine(old.part)
        known = dict(zip(done, with_known_files(list(done.values()), state), strict=True))
        for index, receipt in done.items():
            if receipt.part.path != known[index].part.path and index not in found.current:
                state.table.store.delete(receipt.part.path or "")
        self.receipts |= known
        now = datetime.now(UTC)
        failures = [
            Failure(segments[i].key, e, now) for i, e in outcomes.items() if isinstance(e, str)
        ]
        picked = self.name in self.options.read_only
        news = [receipt for index, receipt in known.items() if index not in found.current]
        if unchanged := [receipt for index, receipt in known.items() if index in found.current]:
            # A segment that failed and is now found unchanged has to say so.
            waiting = state.waiting(table.layout)
            stale = {*waiting.failures, *(waiting.receipts if picked else ())}
            news += [receipt for receipt in unchanged if receipt.key in stale]
        if news or failures:
            state.note(Note(table.layout, tuple(news), tuple(failures), picked))
        for index, outcome in outcomes.items():
            key = segments[index].key
            run = SegmentRun(self.name, key, "failed", self.filters[key], found.reasons[index])
            if isinstance(outcome, str):
                self._tell(replace(run, error=outcome))
                continue
            part = known[index].part
            self._tell(
                replace(
                    run,
                    outcome="unchanged" if index in found.current else "read",
                    rows=part.rows,
                    bytes=part.size,
                    version=part.version,
                    profile={name: ColumnProfile(*p) for name, p in part.profile.items()},
                )
            )

    def _tell(self, segment: SegmentRun) -> None:
        self.segments[segment.key] = segment
        self.control.emit(segment)


def _failures(failed: Sequence[SegmentRun], total: int) -> str:
    keys = ", ".join(segment.key for segment in failed[:_FAILURES_NAMED])
    more = ", ..." if len(failed) > _FAILURES_NAMED else ""
    return (
        f"{len(failed):,} of {total:,} segments failed ({keys}{more}), so the table is as it was. "
        f"{failed[0].key}: {failed[0].error}"
    )
