"""One attempt at a table of files. In `files` mode the good ones are published around the bad."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

from seg_assets.core.errors import ConfigError, LoadError, did_you_mean
from seg_assets.lake.records import Failure, Manifest, SegmentRecord
from seg_assets.lake.state import State
from seg_assets.loaders.files.bucket import Bucket
from seg_assets.loaders.files.table import file_table
from seg_assets.loaders.files.type_passes import Done
from seg_assets.pipeline.attempt import Attempt
from seg_assets.pipeline.journal import Journal
from seg_assets.pipeline.publish import publish, with_published_files
from seg_assets.pipeline.reports import RowsRead, TableRun
from seg_assets.pipeline.snapshots import Snapshots
from seg_assets.sources.files.formats.chunk import column_key

_FILES_NAMED = 5


class FileLoad(Attempt):
    def _run(self, state: State, snapshots: Snapshots, *, thorough: bool) -> TableRun:
        self._read_only = self.name in self.options.stage_only
        self._keys: tuple[str, ...] | None = None
        project = snapshots.project
        with file_table(project, self.name, state, self.options, self.control) as table:
            self._table, passes, listing = table, table.passes, table.listing
            self._journal = Journal(state, table.layout, picked=self.options.picks(self.name))
            if not self.options.settled_only:
                late = "it is still being written. Run again when it is done."
                passes.failed |= {name: f"{name}: {late}" for name in listing.unsettled}
            buckets = passes.run(
                self._choose, self._take, lambda rows: self.control.emit(RowsRead(self.name, rows))
            )
        failures = self._fail(buckets)
        records = [self._receipt(passes.done[b.key]) for b in buckets if b.key in passes.done]
        rows = sum(record.data_file.rows for record in records)
        self.totals = replace(self.totals, source_rows=rows, loaded_rows=rows)
        problem = _problem(list(passes.failed.values()))
        loaded = state.manifest or any(file.stamp for r in records for file in r.files)
        if self._read_only or (
            (problem or listing.unsettled) and not (passes.names_files and loaded)
        ):
            self._journal.flush(failures)
            self.check_failures()
            return self.report()

        self.control.check()
        if failures:
            self._journal.flush(failures)
        manifest, changed = self._merge(records, snapshots)
        self._journal.close([failure.key for failure in failures])
        error = problem and f"{self.name}: {problem}"
        return replace(self.published(manifest, changed=changed), error=error)

    def _choose(self, buckets: list[Bucket]) -> list[Bucket]:
        wanted = self.options.only(self.name, (bucket.key for bucket in buckets))
        chosen = [bucket for bucket in buckets if bucket.key in wanted]
        if (keys := tuple(bucket.key for bucket in buckets)) != self._keys:
            self._keys = keys
            self.announce(self._table.plan(buckets, chosen))
        return chosen

    def _take(self, done: Done) -> None:
        if any(file.name in self._table.passes.failed for file in done.files):
            return
        record = self._receipt(done)
        if done.fresh:
            self._journal.add(record)
        self.tell(done.bucket.key, record.data_file, "read" if done.fresh else "unchanged")

    def _receipt(self, done: Done) -> SegmentRecord:
        bucket, at = done.bucket, self._table.listed_at
        return SegmentRecord(
            bucket.segment, done.data_file, at, as_read=bucket.thinned, files=done.files
        )

    def _fail(self, buckets: Sequence[Bucket]) -> list[Failure]:
        passes, now = self._table.passes, datetime.now(UTC)
        failures = []
        for bucket in buckets:
            errors = [passes.failed[f.name] for f in bucket.files if f.name in passes.failed]
            if not passes.names_files and passes.blamed:
                errors = list(filter(None, [passes.blamed.get(bucket.key)]))
            if errors:
                failures.append(Failure(bucket.key, "\n".join(errors[:_FILES_NAMED]), now))
                self.tell(bucket.key, failures[-1].error, "failed")
        return failures

    def _merge(self, records: list[SegmentRecord], snapshots: Snapshots) -> tuple[Manifest, bool]:
        table, project = self._table, snapshots.project
        state, settings, columns = table.listing.state, table.listing.table, table.passes.columns
        names = [name for name, _ in columns]
        if not columns:
            empty = next(iter(table.listing.files), "every file")
            raise LoadError(f"{empty} is empty. Give it a header.")
        has_rows = any(record.data_file.rows for record in records)
        for name in settings.types if has_rows else ():
            if column_key(name) not in map(column_key, names):
                raise ConfigError(
                    f"no file has {name}. {did_you_mean(name, names)}", f"types.{name}"
                )
        if settings.primary_key and has_rows and table.passes.names_files:
            from seg_assets.lake.rewriting import rewriting
            from seg_assets.loaders.files.latest import keep_latest  # late: most need no DuckDB

            settled = state.deduplicated(settings.primary_key)
            if any(r.data_file.path and r.data_file.path not in settled for r in records):
                with rewriting(state.table, project.timezone) as rewriter:
                    records = keep_latest(rewriter, records, columns, settings.primary_key, settled)
        manifest = Manifest(
            columns,
            with_published_files(records, state, self.options),
            table.listed_at,
            table.layout,
            primary_key=settings.primary_key if table.passes.names_files else (),
            memo=table.passes.memo.stored,
        )
        return publish(project, state, manifest, self.options)


def _problem(errors: Sequence[str]) -> str | None:
    if not errors:
        return None
    count = "1 file" if len(errors) == 1 else f"{len(errors):,} files"
    return f"{count} could not be loaded, and the others are published. {errors[0]}"
