"""One attempt at a table from a feed. Good accounts are published around the failed ones."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

from seg_assets.config.project import Project
from seg_assets.core.errors import LoadError
from seg_assets.core.segment_info import ACCOUNT_COLUMN
from seg_assets.lake.records import Failure, Manifest, SegmentRecord
from seg_assets.lake.state import State
from seg_assets.loaders.feeds.read import FeedRead, FeedReader
from seg_assets.loaders.feeds.table import FeedTable, feed_table
from seg_assets.pipeline.attempt import Attempt
from seg_assets.pipeline.border import border_on
from seg_assets.pipeline.journal import Journal
from seg_assets.pipeline.publish import publish
from seg_assets.pipeline.reports import TableRun, some
from seg_assets.pipeline.snapshots import Snapshots

_ERRORS_SHOWN = 5


class FeedLoad(Attempt):
    def _run(self, state: State, snapshots: Snapshots, *, thorough: bool) -> TableRun:
        stage_only = self.name in self.options.stage_only
        with feed_table(self.name, state, snapshots, self.options) as table:
            self._journal = Journal(state, table.layout, picked=self.options.picks(self.name))
            self.announce(table.plan())
            try:
                pulled = FeedReader(table, self._take, keeps=True).run(table.chosen)
            finally:
                self._journal.flush()
        now = datetime.now(UTC)
        failures = [Failure(own.task.key, _errors(own), now) for own in pulled if own.errors]
        self._journal.flush(failures)
        records = [own.record for own in pulled if own.record]
        rows = sum(r.data_file.rows for r in records if r.key in self.planned)
        self.totals = replace(
            self.totals, source_rows=rows, loaded_rows=rows, left_out=table.left_out
        )
        loaded = state.manifest or any(member.read_at for r in records for member in r.members)
        if stage_only or table.all_or_nothing or not loaded:
            self.check_failures()
        if stage_only:
            return self.report()

        self.control.check()
        manifest, changed = self._merge(snapshots.project, table, records)
        self._journal.close([r.key for r in records if any(m.failed for m in r.members)])
        return replace(
            self.published(manifest, changed=changed),
            error=_problem(table, pulled),
            partly_read=sum(bool(own.errors and own.spools) for own in pulled),
        )

    def _take(self, own: FeedRead) -> None:
        if own.record and (
            own.task.reads or own.task.key in self.options.picked.get(self.name, ())
        ):
            self._journal.add(own.record)
        if own.errors:
            self.tell(own.task.key, _errors(own), "failed")
        elif own.record and own.task.key in self.planned:
            self.tell(own.task.key, own.record.data_file, "read" if own.spools else "unchanged")

    def _merge(
        self, project: Project, table: FeedTable, records: list[SegmentRecord]
    ) -> tuple[Manifest, bool]:
        state, settings, before = table.state, table.settings, table.state.manifest
        columns = table.widening.columns or (before.columns if before else ())
        if not columns:
            raise LoadError(
                "the source gave no rows, so nothing tells the table's columns. Run again when it "
                "has some, or name them in `types`."
            )
        if settings.primary_key and settings.segmentation.accumulates:
            records = _latest(table, records)
        key = table.key if settings.segmentation.accumulates else None
        manifest = Manifest(
            columns,
            tuple(records),
            table.started,
            table.layout,
            table.key.identity if table.key else "",
            primary_key=settings.primary_key if settings.segmentation.accumulates else (),
            border=border_on(key, columns, table.site.zone.key) if key else None,
        )
        return publish(project, state, manifest, self.options)


def _latest(table: FeedTable, records: list[SegmentRecord]) -> list[SegmentRecord]:
    """A key is an account's own: two accounts may each have a row with it."""
    key, member = table.settings.primary_key, table.members.column
    settled = table.state.deduplicated(key)
    if all(not record.data_file.path or record.data_file.path in settled for record in records):
        return records
    from seg_assets.lake.rewriting import rewriting
    from seg_assets.pipeline.deduplicate import keep_latest  # late: most runs need no DuckDB

    key = (*key, member) if member and ACCOUNT_COLUMN not in key else key
    with rewriting(table.state.table, table.site.zone) as rewriter:
        return keep_latest(rewriter, records, table.widening.columns, key, settled, member)


def _errors(own: FeedRead) -> str:
    return "\n".join(
        [own.errors[name] for name in own.task.held if name in own.errors][:_ERRORS_SHOWN]
    )


def _problem(table: FeedTable, pulled: Sequence[FeedRead]) -> str | None:
    errors = {name: error for own in reversed(pulled) for name, error in own.errors.items()}
    if not errors:
        return None
    names, word = sorted(errors), table.members.word
    count = f"1 {word}" if len(names) == 1 else f"{len(names):,} {word}s"
    return (
        f"{table.name}: {count} failed ({some(names)}), and the others are published. "
        f"{errors[names[0]]}"
    )
