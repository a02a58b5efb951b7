"""The checks between a loader's draft and the commit, which are the same for every kind of table.

A check that fails leaves the table as it was, and its segments staged. None reads a source.
"""

from collections.abc import Sequence
from dataclasses import replace

from seg_assets.config.table import Table
from seg_assets.core.errors import LoadError
from seg_assets.core.segment_info import ACCOUNT_COLUMN
from seg_assets.lake.records import Manifest, SegmentRecord
from seg_assets.lake.state import State
from seg_assets.pipeline.contracts import Draft, TableContext
from seg_assets.pipeline.drift import check_columns
from seg_assets.pipeline.kept_rows_guard import (
    check_kept_rows,
    unstage_reads_of_other_settings,
    with_keep_rules,
)
from seg_assets.pipeline.options import RunOptions
from seg_assets.pipeline.other_tools import check_foreign_rows
from seg_assets.pipeline.source_columns import with_source_columns


def check_lake_is_trusted(context: TableContext) -> None:
    """Before a run builds on what the lake holds, find out whether it can be trusted."""
    state, options = context.state, context.options
    if state.manifest and context.name in context.project.tables:
        unstage_reads_of_other_settings(context.project, state)
    if state.manifest is None or context.stage_only:
        return
    if options.full and state.manifest.keeps_rows and not options.is_partial:
        # A damaged file may have kept its size, and its rows may be carried over.
        for record in state.records:
            context.control.check()
            state.is_sound(record.data_file)
    if not options.allow_shrink:
        check_foreign_rows(context.project, state)


def checked(context: TableContext, draft: Draft) -> Manifest:
    """The manifest to publish: with each primary key once, and no rows lost unasked."""
    project, state, options = context.project, context.state, context.options
    manifest = with_source_columns(context, draft.manifest)
    manifest = _with_row_key(context, _deduplicated(context, manifest))
    check_columns(context, manifest)
    if not draft.row_order_matters:
        manifest = replace(manifest, records=with_published_files(manifest.records, state, options))
    if context.name not in project.tables:
        return manifest  # a transform can always be computed again
    if state.manifest and not options.allow_shrink:
        check_shrink(project.tables[context.name], state.manifest.rows, manifest.rows)
        check_kept_rows(project, state, manifest)
    return with_keep_rules(project, state, manifest, options)


def with_published_files(
    records: Sequence[SegmentRecord], state: State, options: RunOptions
) -> tuple[SegmentRecord, ...]:
    """Where a segment has the rows that are published, it keeps the published file.

    A file can be damaged and keep its size, so under `--full` it has to be read back first.
    """

    def chosen(new: SegmentRecord) -> SegmentRecord:
        old = state.by_key.get(new.key)
        if old is None or (old.data_file.path == new.data_file.path and new.data_file.path):
            return new
        if old.data_file.version != new.data_file.version:
            return new
        is_usable = state.holds(old) and (not options.full or state.is_sound(old.data_file))
        return replace(new, data_file=old.data_file) if is_usable else new

    return tuple(map(chosen, records))


def without_duplicate_file(
    record: SegmentRecord, state: State, options: RunOptions
) -> SegmentRecord:
    """For a segment that was just read: if the published file has its rows, delete the new one."""
    [chosen] = with_published_files([record], state, options)
    if (path := record.data_file.path) and path != chosen.data_file.path:
        state.table.store.delete(path)
    return chosen


def check_shrink(settings: Table, before: int, after: int) -> None:
    limit = settings.max_shrink
    if before and not after:
        cause = f"this would empty the table, which has {before:,} rows"
    elif limit is not None and before - after > limit * before:
        cause = f"the table would go from {before:,} to {after:,} rows, past `max_shrink`"
    else:
        return
    raise LoadError(f"{cause}. If that is right, repeat with --allow-shrink.")


def _with_row_key(context: TableContext, manifest: Manifest) -> Manifest:
    """The `primary_key` setting goes before the source's own key, if it names columns."""
    settings = context.project.tables.get(context.name)
    spelling = {name.casefold(): name for name, _ in manifest.columns}
    keys = [settings.primary_key if settings else (), manifest.row_key]
    key = next((k for k in keys if k and all(name.casefold() in spelling for name in k)), ())
    if key and any(member.name for record in manifest.records for member in record.members):
        key = (*key, ACCOUNT_COLUMN)  # two accounts may each have a row with one key
    names = (spelling.get(name.casefold()) for name in key)
    return replace(manifest, row_key=tuple(dict.fromkeys(filter(None, names))))


def _deduplicated(context: TableContext, manifest: Manifest) -> Manifest:
    settled = context.state.deduplicated(manifest.primary_key)
    if not manifest.primary_key or manifest.paths <= settled:
        return manifest
    from seg_assets.pipeline.deduplicate import keep_latest  # late: most runs need no DuckDB

    records = keep_latest(context.state.table, context.project.timezone, manifest, settled)
    return replace(manifest, records=tuple(records))
