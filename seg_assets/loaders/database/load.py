"""One attempt at a table of a database, under one snapshot."""

from dataclasses import replace
from datetime import UTC, datetime

from seg_assets.lake.records import Failure, SegmentRecord
from seg_assets.lake.state import State
from seg_assets.loaders.database.cut import cut_table
from seg_assets.loaders.database.merge import merge
from seg_assets.loaders.database.plan import describe
from seg_assets.loaders.database.read import Outcomes, SegmentReader
from seg_assets.loaders.database.survey import Survey, assess
from seg_assets.pipeline.attempt import Attempt
from seg_assets.pipeline.journal import Journal
from seg_assets.pipeline.publish import with_published_files
from seg_assets.pipeline.reports import Outcome, TableRun
from seg_assets.pipeline.snapshots import Snapshots


class Load(Attempt):
    def _run(self, state: State, snapshots: Snapshots, *, thorough: bool) -> TableRun:
        options = self.options
        self.records: dict[int, SegmentRecord] = {}
        table = cut_table(self.name, state, snapshots, options, thorough=thorough)
        self._journal = Journal(state, table.layout, picked=options.picks(self.name))
        found = assess(table, options)
        plan = describe(found, options)
        source_rows = sum(tally.rows for tally in found.tallies.values())
        self.totals = replace(self.totals, source_rows=source_rows, left_out=found.left_out)
        self.announce(plan)
        self._take(found, {**found.current, **found.errors})
        reads = SegmentReader(found, state.table.store, self.control, may_retype=not thorough)
        reads.run(found.to_read, options, lambda outcomes: self._take(found, outcomes))

        stage_only = self.name in options.stage_only
        if not stage_only and any(segment.error for segment in self.segments.values()):
            state.tidy(table.layout, plan.keys)
        self.check_failures()
        if stage_only:
            return self.report()
        self.control.check()
        fresh = [self.records[index] for index in found.scope]
        manifest, changed = merge(table, fresh, options)
        self._journal.close(set(plan.keys) - self.planned.keys())
        return self.published(manifest, changed=changed)

    def _take(self, found: Survey, outcomes: Outcomes) -> None:
        """Put finished segments in the journal, so that a later run can keep them, and tell."""
        table, state = found.table, found.table.state
        segments = table.cut.segments
        done = {index: r for index, r in outcomes.items() if isinstance(r, SegmentRecord)}
        known = dict(
            zip(done, with_published_files(list(done.values()), state, self.options), strict=True)
        )
        for index, record in done.items():
            if record.data_file.path != known[index].data_file.path and index not in found.current:
                state.table.store.delete(record.data_file.path or "")
        self.records |= known
        now = datetime.now(UTC)
        failures = [
            Failure(segments[i].key, e, now) for i, e in outcomes.items() if isinstance(e, str)
        ]
        picked = self.options.picks(self.name)
        news = [record for index, record in known.items() if index not in found.current]
        if unchanged := [record for index, record in known.items() if index in found.current]:
            # A segment that failed and is now found unchanged has to say so.
            waiting = state.waiting(table.layout)
            stale = {*waiting.failures, *(waiting.records if picked else ())}
            news += [record for record in unchanged if record.key in stale]
        self._journal.note(news, failures)
        for index, outcome in outcomes.items():
            if isinstance(outcome, str):
                self.tell(segments[index].key, outcome, "failed")
            else:
                told: Outcome = "unchanged" if index in found.current else "read"
                self.tell(segments[index].key, known[index].data_file, told)
