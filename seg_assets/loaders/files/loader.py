"""Load a table from files, reading only those that are new or changed."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

from seg_assets.core.errors import ConfigError, LoadError, did_you_mean
from seg_assets.lake.records import Manifest, SegmentRecord
from seg_assets.loaders.files.bucket import Bucket
from seg_assets.loaders.files.pending import pending_changes
from seg_assets.loaders.files.table import open_file_table
from seg_assets.loaders.files.type_passes import FinishedBucket
from seg_assets.pipeline.compare import compare_segments
from seg_assets.pipeline.contracts import (
    Draft,
    DropFiles,
    DropRequest,
    PendingChanges,
    Reading,
    SegmentResult,
    TableContext,
    refuse_drop,
)
from seg_assets.pipeline.file_listing import listing_of
from seg_assets.pipeline.reports import TablePlan, TableVerdict, first_errors
from seg_assets.sources.files.formats.chunk import column_key


class FilesLoader:
    """The loader for files. In `files` mode, the good ones are published around the bad ones."""

    def __init__(self, context: TableContext) -> None:
        self._context = context

    def plan(self) -> TablePlan:
        context = self._context
        self._open(context, settle=context.is_run)
        if not context.options.settled_only:
            unsettled = self._table.listing.unsettled
            error = "it is still being written. Run again when it is done."
            self._passes.file_errors |= {name: f"{name}: {error}" for name in unsettled}
        self._buckets = self._passes.planner.buckets(self._passes.file_errors)
        return self._plan()

    def read(self) -> Reading:
        passes = self._passes
        with closing(passes.run(self._buckets, self._chosen, self._context.progress)) as steps:
            for step in steps:
                if not isinstance(step, FinishedBucket):
                    before, self._buckets = self._buckets, step
                    if [bucket.key for bucket in before] != [bucket.key for bucket in step]:
                        yield self._plan()
                elif not any(file.name in passes.file_errors for file in step.files):
                    yield [
                        SegmentResult(step.bucket.key, self._record(step), was_read=step.was_read)
                    ]
        results = map(self._result, self._chosen(self._buckets)) if passes.file_errors else ()
        yield [replace(result, was_read=False) for result in results if result.error]

    def publishes_around_failures(self) -> bool:
        finished = self._passes.finished.values()
        has_a_file = any(file.stamp for bucket in finished for file in bucket.files)
        return self._passes.by_files and bool(self._context.state.manifest or has_a_file)

    def assemble(self) -> Draft | None:
        table, passes = self._table, self._passes
        if (passes.file_errors or table.listing.unsettled) and not self.publishes_around_failures():
            return None
        finished = (passes.finished.get(bucket.key) for bucket in self._buckets)
        records = tuple(self._record(bucket) for bucket in finished if bucket)
        self._check_columns(records)
        manifest = Manifest(
            passes.columns,
            records,
            table.listed_at,
            self._context.layout,
            primary_key=table.listing.table.primary_key if passes.by_files else (),
            memo=passes.memo.stored,
        )
        return Draft(manifest, _failed_files(list(passes.file_errors.values())))

    def verify(self) -> TableVerdict:
        context = self._context
        self._open(replace(context, options=replace(context.options, full=True)), settle=True)
        passes = self._passes
        passes.stores_rows = False
        buckets = passes.planner.buckets({})
        for step in passes.run(buckets, lambda every: every, lambda _: None):
            buckets = buckets if isinstance(step, FinishedBucket) else step
        results = [
            result
            if result.record or result.error
            else replace(result, error="another file failed")
            for result in map(self._result, buckets)
        ]
        keys = {bucket.key for bucket in buckets}
        return TableVerdict(context.name, compare_segments(context.state, results, keys))

    def pending_changes(self) -> PendingChanges:
        context = self._context
        with listing_of(context) as listing:
            return pending_changes(listing, context.options)

    def without(self, request: DropRequest) -> Sequence[SegmentRecord]:
        state = self._context.state
        if not (
            isinstance(request, DropFiles) and state.manifest and state.manifest.accumulates_files
        ):
            refuse_drop(request)
        from seg_assets.loaders.files.drop import without_files  # late: it needs DuckDB

        return without_files(state, self._context.project.timezone, request.names)

    def _open(self, context: TableContext, *, settle: bool) -> None:
        self._table = context.resources.enter_context(open_file_table(context, settle=settle))
        self._passes = self._table.passes

    def _plan(self) -> TablePlan:
        return self._table.plan(self._buckets, self._chosen(self._buckets))

    def _chosen(self, buckets: list[Bucket]) -> list[Bucket]:
        keys = self._context.options.only(self._context.name, (bucket.key for bucket in buckets))
        return [bucket for bucket in buckets if bucket.key in keys]

    def _record(self, finished: FinishedBucket) -> SegmentRecord:
        bucket, at = finished.bucket, self._table.listed_at
        return SegmentRecord(
            bucket.segment,
            finished.data_file,
            at,
            as_read=bucket.as_read,
            files=finished.files,
            headers=finished.headers,
        )

    def _result(self, bucket: Bucket) -> SegmentResult:
        """The bucket's record and errors, once all passes are over."""
        passes = self._passes
        failed = passes.file_errors
        errors = [failed[file.name] for file in bucket.files if file.name in failed]
        if passes.segment_errors and not passes.by_files:  # one file has many segments
            errors = list(filter(None, [passes.segment_errors.get(bucket.key)]))
        record = self._record(finished) if (finished := passes.finished.get(bucket.key)) else None
        return SegmentResult(bucket.key, record, first_errors(errors), was_read=True)

    def _check_columns(self, records: Sequence[SegmentRecord]) -> None:
        """Refuse a table with no columns, and `types` for a column that no file has."""
        listing, names = self._table.listing, [name for name, _ in self._passes.columns]
        if not names:
            raise LoadError(
                f"{next(iter(listing.files), 'every file')} is empty. Give it a header."
            )
        if not any(record.data_file.rows for record in records):
            return
        for name in listing.rules.types_of(listing.table.types):
            if column_key(name) not in map(column_key, names):
                raise ConfigError(
                    f"no file has {name}. {did_you_mean(name, names)}", f"types.{name}"
                )


def _failed_files(errors: Sequence[str]) -> str | None:
    if not errors:
        return None
    count = "1 file" if len(errors) == 1 else f"{len(errors):,} files"
    return f"{count} could not be loaded, and the others are published. {errors[0]}"
