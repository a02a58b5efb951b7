"""Notice that a table's columns change, and stop the run if `on_schema_change` says `fail`.

It compares manifests, so it is the same for every kind of table. A table that keeps earlier rows
keeps their columns too: one that its source drops is "dropped" here, and is no change of the table.
"""

from seg_assets.config.project import Project
from seg_assets.core.errors import LoadError
from seg_assets.lake.commits import ColumnChanges
from seg_assets.lake.records import Columns, DataFile, Manifest
from seg_assets.pipeline.contracts import TableContext
from seg_assets.pipeline.reports import describe_column_changes, some

_WAY_ON = "If that is right, repeat with --allow-shrink, or set `on_schema_change: accept`."


def column_changes(published: Manifest | None, columns: Columns) -> ColumnChanges:
    """How these columns differ from the published ones. A first load changes none."""
    return ColumnChanges.between(published.columns if published else columns, columns)


def check_columns(context: TableContext, manifest: Manifest) -> None:
    """Under `on_schema_change: fail`, refuse a manifest with other columns than the last."""
    if not _stops(context):
        return
    changes = column_changes(context.state.manifest, manifest.columns)
    if cause := describe_column_changes(changes) if changes else _dropped(context, manifest):
        raise LoadError(
            f"{cause}, and `on_schema_change` is `fail`. The table is unchanged. {_WAY_ON}"
        )


def stop_warning(context: TableContext, changes: ColumnChanges | None) -> str | None:
    """For `plan` to say that a run would stop at these changes."""
    if not (changes and _stops(context)):
        return None
    return f"a run would stop, since the columns change and `on_schema_change` is `fail`. {_WAY_ON}"


def dropped_warning(context: TableContext, manifest: Manifest) -> str | None:
    cause = _dropped(context, manifest)
    return cause and f"{cause}, so the rows that were read have NULL there"


def dropped_columns(project: Project, name: str, before: Manifest, after: Manifest) -> set[str]:
    """The columns that the source gave for `before` and lacks in the later reads, case folded."""
    versions = {record.key: record.data_file.version for record in before.records}
    earlier = [record for record in before.records if record.data_file.rows]
    later = {
        record.key: record
        for record in after.records
        if record.data_file.rows and versions.get(record.key) != record.data_file.version
    }
    dropped = _names(before.columns) - _names(after.columns)
    for record in earlier:
        if new := later.get(record.key):
            dropped |= _names_with_values(record.data_file) - _names(new.data_file.columns)
    # Files and messages differ from one to the next, but all rows of a database table are alike.
    if earlier and later and name in project.tables and project.kind(name).shares_snapshot:
        last_read_at = max(record.checked_at for record in earlier)
        last_read = {r.data_file.columns for r in earlier if r.checked_at == last_read_at}
        earlier_names = set.intersection(*map(_names, last_read))
        for columns in {r.data_file.columns for r in later.values() if r.checked_at > last_read_at}:
            dropped |= earlier_names - _names(columns)
    return dropped


def _stops(context: TableContext) -> bool:
    settings = context.project.names[context.name]
    return settings.on_schema_change == "fail" and not context.options.allow_shrink


def _dropped(context: TableContext, manifest: Manifest) -> str | None:
    """Name the columns that the table keeps, and that its source has just lost."""
    before = context.state.manifest
    if not (before and manifest.keeps_rows):
        return None
    dropped = dropped_columns(context.project, context.name, before, manifest)
    if not (names := [name for name, _ in manifest.columns if name.casefold() in dropped]):
        return None
    subject = f"column {names[0]} is" if len(names) == 1 else f"columns {some(names)} are"
    return f"{subject} no longer in the source"


def _names(columns: Columns) -> set[str]:
    return {name.casefold() for name, _ in columns}


def _names_with_values(data_file: DataFile) -> set[str]:
    empty = {
        name.casefold()
        for name, (nulls, *_) in data_file.profile.items()
        if nulls == data_file.rows
    }
    return _names(data_file.columns) - empty
