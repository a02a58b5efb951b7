"""Open a table of files: list them, choose how they are cut, and describe the plan."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from seg_assets.core.errors import LoadError
from seg_assets.core.files import FILE_COLUMN
from seg_assets.core.secrets import redact
from seg_assets.core.slices import RowRange
from seg_assets.loaders.files.bucket import Bucket, BucketPlanner
from seg_assets.loaders.files.by_files import FilesPlanner
from seg_assets.loaders.files.by_lines import LinesPlanner
from seg_assets.loaders.files.type_passes import TypePasses
from seg_assets.modes.files import Files
from seg_assets.pipeline.contracts import TableContext
from seg_assets.pipeline.file_listing import Listing, listing_of
from seg_assets.pipeline.reports import SegmentPlan, TablePlan, some


@dataclass(frozen=True)
class FileTable:
    """A table whose files are listed, so that it can be planned, loaded or verified."""

    name: str
    listed_at: datetime
    listing: Listing
    passes: TypePasses

    def plan(self, buckets: Sequence[Bucket], chosen: Sequence[Bucket]) -> TablePlan:
        segments = tuple(map(_segment_plan, chosen))
        warnings = []
        if ignored := self.listing.ignored:
            warnings.append(
                f"left alone, since their format is not known: {some(ignored)}. To load them, "
                "set the source's `format` or list them in `values`."
            )
        return TablePlan(
            self.name,
            "files" if self.passes.by_files else "lines",
            sum(segment.read for segment in segments),
            segments,
            tuple(bucket.key for bucket in buckets),
            0,
            self.passes.worker_count(chosen),
            "each file is one whole version: one that changes while it is read is read again.",
            tuple(warnings),
        )


@contextmanager
def open_file_table(context: TableContext, *, settle: bool) -> Iterator[FileTable]:
    """List the table's files and, if they are to `settle`, wait for those still being written."""
    listed_at = datetime.now(UTC)
    with (
        listing_of(context) as listing,
        tempfile.TemporaryDirectory(prefix="seg-assets-") as scratch,
    ):
        mode = listing.table.segmentation
        listing.rules.check_added([FILE_COLUMN])
        if settle:
            listing.settle(context.control, patient=not context.options.settled_only)
        if not listing.files and not (isinstance(mode, Files) and context.state.manifest):
            raise _no_files(listing)
        planner: BucketPlanner
        if isinstance(mode, Files):
            planner = FilesPlanner(listing, mode, context.options)
        else:
            planner = LinesPlanner(context, listing, Path(scratch))
        passes = TypePasses(context, listing, planner, listed_at)
        yield FileTable(context.name, listed_at, listing, passes)


def _no_files(listing: Listing) -> LoadError:
    has_values = getattr(listing.table.segmentation, "values", ())
    settings = "`path` or `values`" if has_values else "`path`"
    message = f"no file matches {redact(listing.source.path)}. Add one, or correct {settings}."
    if listing.ignored:
        message += f" There are others: {some(listing.ignored)}."
    return LoadError(message)


def _segment_plan(bucket: Bucket) -> SegmentPlan:
    lines, names = bucket.segment.slice, [file.name for file in bucket.files]
    read = bucket.reason != "unchanged"
    if isinstance(lines, RowRange):
        shown = f"{names[0]}, records {lines.start + 1} to {lines.stop}"
        return SegmentPlan(bucket.key, shown, lines.stop - lines.start, read, bucket.reason)
    rows = None if bucket.pieces else sum(file.rows for file in bucket.files)
    return SegmentPlan(bucket.key, some(names), rows, read, bucket.reason)
