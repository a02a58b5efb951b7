"""Stop a merge that would lose what the lake cannot bring back: others' rows, or a column."""

from seg_assets.config.project import Project
from seg_assets.core.errors import LoadError
from seg_assets.delivery.delivery import Delivery
from seg_assets.delivery.shipment import filled, missing_from
from seg_assets.destinations.areas import EVERYTHING, NOTHING
from seg_assets.destinations.changes import Changes, Tally
from seg_assets.destinations.target import Target
from seg_assets.lake.records import Columns, DataFile, Manifest


def refuse_foreign_rows(
    delivery: Delivery, changes: Changes, tally: Tally, *, has_key: bool
) -> None:
    """Refuse a merge that would delete or overwrite rows which we did not deliver."""
    given = delivery.given
    if given is None or (delivery.ours == EVERYTHING and not delivery.merged_last):
        foreign = tally.deleted + tally.updated
    else:
        # The target has this many more rows than we delivered.
        surplus = tally.deleted - tally.inserted - (given.rows - delivery.whole.rows)
        foreign = min(tally.deleted + tally.updated, surplus)
        # With no key, a row that was edited looks like someone else's, and --full is to mend it.
        if has_key or not delivery.options.full:
            foreign = max(foreign, _unexplained_losses(delivery, given, changes, tally))
    if foreign > 0:
        rows = "1 row" if foreign == 1 else f"{foreign:,} rows"
        raise LoadError(
            f"the merge would delete or overwrite {rows} that this table has no record of writing "
            "there. Move them, or name another `table`, or run with --allow-shrink to replace them."
        )


def _unexplained_losses(delivery: Delivery, given: Manifest, changes: Changes, tally: Tally) -> int:
    """How many of the rows that the target would lose the lake has not removed or changed."""
    # A row that still has our key is ours, though it was edited, unless another project may have
    # written it.
    lost = tally.deleted + (0 if delivery.merged_last else tally.updated)
    if not lost:
        return 0
    from seg_assets.delivery.comparing import compare  # late: it needs DuckDB

    manifest = delivery.whole
    old, new = filled(missing_from(manifest, given)), filled(missing_from(given, manifest))
    # Rows can only be counted if a column has left or changed its type, or their files are gone.
    if not set(given.columns) <= set(manifest.columns):
        return lost - given.rows
    if not (old and all(map(delivery.state.holds, old))):
        return lost - sum(record.data_file.rows for record in old)
    difference = compare(delivery.rewriter, old, new, manifest.columns, NOTHING)
    unknown = changes.count_deleted_except(difference.tables("removed"))
    return max(unknown, lost - difference.removed)


def lost_columns(
    project: Project, name: str, target: Target, manifest: Manifest, given: Manifest | None
) -> list[str]:
    """The target's columns that have values of ours, which the source gives no more.

    Where segments accumulate, the lake keeps such a column, and only the new segments lack it.
    """
    if given is None:
        return []
    lost = _names(given.columns) - _names(manifest.columns)
    earlier, came = filled(given.records), filled(missing_from(given, manifest))
    data_files = {record.key: record.data_file for record in came}
    for record in earlier:
        if data_file := data_files.get(record.key):
            lost |= _names_with_values(record.data_file) - _names(data_file.columns)
    # Files and messages differ from one to the next, but all rows of a database table are alike.
    if earlier and name in project.tables and project.kind(name).shares_snapshot:
        last = max(record.checked_at for record in earlier)
        then = set.intersection(
            *(_names(r.data_file.columns) for r in earlier if r.checked_at == last)
        )
        for columns in {record.data_file.columns for record in came if record.checked_at > last}:
            lost |= then - _names(columns)
    return [own for own in target.present if own.casefold() in lost and target.has_values(own)]


def refuse_lost_columns(lost: list[str]) -> None:
    if lost:
        raise LoadError(
            f"{describe_lost(lost)}, so the merged rows would have no values in it. Rename or drop "
            "it in the target too, or run with --allow-shrink to go on."
        )


def describe_lost(lost: list[str]) -> str:
    return f"column {', '.join(lost)} was renamed or removed in the source"


def _names(columns: Columns) -> set[str]:
    return {name.casefold() for name, _ in columns}


def _names_with_values(data_file: DataFile) -> set[str]:
    empty = {
        name.casefold()
        for name, (nulls, *_) in data_file.profile.items()
        if nulls == data_file.rows
    }
    return _names(data_file.columns) - empty
