"""A table of files, ready to be planned, loaded or verified."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from seg_assets.config.project import Project
from seg_assets.core.errors import LoadError
from seg_assets.core.secrets import redact
from seg_assets.core.slices import RowRange
from seg_assets.lake.state import State
from seg_assets.loaders.files.bucket import Bucket, BucketPlanner
from seg_assets.loaders.files.by_files import ByFiles
from seg_assets.loaders.files.by_lines import ByLines
from seg_assets.loaders.files.type_passes import TypePasses
from seg_assets.modes.files import Files
from seg_assets.pipeline.file_listing import Listing, listing_of
from seg_assets.pipeline.mode_context import layout_of
from seg_assets.pipeline.options import RunOptions
from seg_assets.pipeline.reports import SegmentPlan, TablePlan, some
from seg_assets.runtime.control import RunControl


@dataclass(frozen=True)
class FileTable:
    name: str
    layout: str
    listed_at: datetime
    listing: Listing
    passes: TypePasses

    def plan(self, buckets: Sequence[Bucket], chosen: Sequence[Bucket]) -> TablePlan:
        listing = self.listing
        segments = tuple(map(_segment_plan, chosen))
        warnings = []
        if ignored := listing.ignored:
            warnings.append(
                f"left alone, since their format is not known: {some(ignored)}. To load them, "
                "set the source's `format` or list them in `values`."
            )
        return TablePlan(
            self.name,
            "files" if self.passes.names_files else "lines",
            sum(segment.read for segment in segments),
            segments,
            tuple(bucket.key for bucket in buckets),
            0,
            self.passes.worker_count(chosen),
            "each file is one whole version: one that changes while it is read is read again.",
            tuple(warnings),
        )


@contextmanager
def file_table(
    project: Project,
    name: str,
    state: State,
    options: RunOptions,
    control: RunControl[Any],
    *,
    settle: bool = True,
) -> Iterator[FileTable]:
    table, listed_at = project.tables[name], datetime.now(UTC)
    mode, layout = table.segmentation, layout_of(project, name)
    with (
        listing_of(project, name, state, options) as listing,
        tempfile.TemporaryDirectory(prefix="seg-assets-") as scratch,
    ):
        if settle:
            listing.settle(control, patient=not options.settled_only)
        if not listing.files and not (isinstance(mode, Files) and state.manifest):
            others = f" There are others: {some(listing.ignored)}." if listing.ignored else ""
            raise LoadError(
                f"no file matches {redact(listing.source.path)}. Add one, or correct `path`"
                f"{' or `values`' if getattr(mode, 'values', ()) else ''}.{others}"
            )
        planner: BucketPlanner
        if isinstance(mode, Files):
            planner = ByFiles(listing, mode, options)
        else:
            planner = ByLines(listing, layout, Path(scratch), control, full=options.full)
        staged = state.staged(layout).records.items()
        passes = TypePasses(
            listing,
            planner,
            control,
            isinstance(mode, Files),
            listed_at.timestamp(),
            options.workers,
            project.max_parallel(name),
            {key: r for key, r in staged if not options.full or options.has_read(r.checked_at)},
        )
        yield FileTable(name, layout, listed_at, listing, passes)


def _segment_plan(bucket: Bucket) -> SegmentPlan:
    piece, names = bucket.segment.slice, [file.name for file in bucket.files]
    read = bucket.reason != "unchanged"
    if isinstance(piece, RowRange):
        shown = f"{names[0]}, records {piece.start + 1} to {piece.stop}"
        return SegmentPlan(bucket.key, shown, piece.stop - piece.start, read, bucket.reason)
    rows = None if bucket.pieces else sum(file.rows for file in bucket.files)
    return SegmentPlan(bucket.key, some(names), rows, read, bucket.reason)
