"""Stop a merge that would lose what the lake cannot bring back: others' rows, or a column."""

from seg_assets.config.project import Project
from seg_assets.core.errors import LoadError
from seg_assets.delivery.context import Delivery
from seg_assets.delivery.plan import missing_from, with_rows
from seg_assets.destinations.changes import ChangeCounts, Changes
from seg_assets.destinations.row_filters import ALL_ROWS, NO_ROWS
from seg_assets.destinations.target import Target
from seg_assets.lake.changes import LostRowsError
from seg_assets.lake.records import Manifest
from seg_assets.pipeline.drift import dropped_columns


def refuse_foreign_rows(
    delivery: Delivery, changes: Changes, counts: ChangeCounts, *, has_key: bool
) -> None:
    """Refuse a merge that would delete or overwrite rows which we did not deliver."""
    last_delivered = delivery.last_delivered
    if last_delivered is None or (delivery.perimeter == ALL_ROWS and not delivery.merged_last):
        foreign = counts.deleted + counts.updated
    else:
        # The target has this many more rows than we delivered.
        surplus = counts.deleted - counts.inserted - (last_delivered.rows - delivery.published.rows)
        foreign = min(counts.deleted + counts.updated, surplus)
        # With no key, a row that was edited looks like someone else's, and --full is to mend it.
        if has_key or not delivery.options.full:
            foreign = max(foreign, _unexplained_losses(delivery, last_delivered, changes, counts))
    if foreign > 0:
        rows = "1 row" if foreign == 1 else f"{foreign:,} rows"
        raise LoadError(
            f"the merge would delete or overwrite {rows} that this table has no record of writing. "
            "Move such rows, name another `table`, or run with --allow-shrink to replace them."
        )


def _unexplained_losses(
    delivery: Delivery, last_delivered: Manifest, changes: Changes, counts: ChangeCounts
) -> int:
    """How many of the rows that the target would lose the lake has not removed or changed."""
    # A row that still has a delivered key may be overwritten though it was edited, unless another
    # project may have written it.
    lost = counts.deleted + (0 if delivery.merged_last else counts.updated)
    if not lost:
        return 0
    from seg_assets.delivery.comparing import compare  # late: it needs DuckDB

    manifest = delivery.published
    old = with_rows(missing_from(manifest, last_delivered))
    new = with_rows(missing_from(last_delivered, manifest))
    # Rows can only be counted if a column has left or changed its type, or their files are gone.
    if not set(last_delivered.columns) <= set(manifest.columns):
        return lost - last_delivered.rows
    if not old:
        return lost
    try:
        difference = compare(delivery.rewriter, manifest, old, new, NO_ROWS)
    except LostRowsError:
        return lost - sum(record.data_file.rows for record in old)
    unknown = changes.count_deleted_except(difference.lost_rows()) if counts.deleted else 0
    return max(unknown, lost - difference.removed)


def lost_columns(
    project: Project, name: str, target: Target, manifest: Manifest, last_delivered: Manifest | None
) -> list[str]:
    """The target's columns that hold delivered values, and that the source no longer has.

    Where segments accumulate, the lake keeps such a column, and only the new segments lack it.
    """
    if last_delivered is None:
        return []
    lost = dropped_columns(project, name, last_delivered, manifest)
    return [
        column
        for column in target.present
        if column.casefold() in lost and target.has_values(column)
    ]


def refuse_lost_columns(lost: list[str]) -> None:
    if lost:
        raise LoadError(
            f"{describe_lost(lost)}, so the merged rows would have no values in it. Rename or drop "
            "it in the target too, or run with --allow-shrink to go on. With `on_schema_change: "
            "accept`, runs always do."
        )


def describe_lost(lost: list[str]) -> str:
    return f"column {', '.join(lost)} was renamed or removed in the source"
