"""Publish a table's segments: the checks that come before a commit, and the commit.

Every kind of table, and `drop`, goes through `publish`. It never reads a source.
"""

from collections.abc import Sequence
from dataclasses import replace

from seg_assets.config.project import Project
from seg_assets.config.table import Table
from seg_assets.core.errors import LoadError
from seg_assets.lake.records import Manifest, SegmentRecord
from seg_assets.lake.state import State
from seg_assets.pipeline.kept_rows_guard import check_kept_rows, with_keep_rules
from seg_assets.pipeline.options import RunOptions


def publish(
    project: Project,
    state: State,
    manifest: Manifest,
    options: RunOptions,
    *,
    dropping: bool = False,
) -> tuple[Manifest, bool]:
    """Returns the manifest as stored, and whether the table changed.

    `dropping` says that the user has named the rows that leave.
    """
    name, before = state.table.name, state.manifest
    # A transform is left out: it can always be computed again.
    if table := project.tables.get(name):
        if before and not options.allow_shrink:
            _check_shrink(table, before.rows, manifest.rows)
        if not dropping:
            if before and not options.allow_shrink:
                check_kept_rows(project, state, manifest)
            manifest = with_keep_rules(project, state, manifest, options)
    return state.table.publish(manifest, state.published)


def with_published_files(
    records: Sequence[SegmentRecord], state: State, options: RunOptions
) -> tuple[SegmentRecord, ...]:
    """Where a segment has the rows that are published, it keeps the published file.

    A file can be damaged and keep its size, so under `--full` it has to be read back first.
    """

    def chosen(new: SegmentRecord) -> SegmentRecord:
        old = state.by_key.get(new.key)
        if (
            old is None
            or old.data_file is new.data_file
            or old.data_file.version != new.data_file.version
        ):
            return new
        sound = state.holds(old) and (not options.full or state.examine(old.data_file))
        return replace(new, data_file=old.data_file) if sound else new

    return tuple(map(chosen, records))


def _check_shrink(settings: Table, before: int, after: int) -> None:
    limit = settings.max_shrink
    if before and not after:
        cause = f"this would empty the table, which has {before:,} rows"
    elif limit is not None and before - after > limit * before:
        cause = f"the table would go from {before:,} to {after:,} rows, past `max_shrink`"
    else:
        return
    raise LoadError(f"{cause}. If that is right, repeat with --allow-shrink.")
