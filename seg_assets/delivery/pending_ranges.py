"""Find the ranges beside the perimeter that the target lacks, which a merge replaces too."""

from collections.abc import Sequence

from seg_assets.core.errors import ConfigError
from seg_assets.delivery.context import Delivery
from seg_assets.delivery.row_filters import filter_of, kept_segments, with_new_windows_only
from seg_assets.destinations.row_filters import ALL_ROWS, NO_ROWS, Clause, RowFilter
from seg_assets.destinations.target import Target
from seg_assets.lake.records import Manifest


def missed_perimeters(delivery: Delivery, undelivered: Sequence[Manifest]) -> RowFilter:
    """The filter for the perimeters of earlier loads that never reached the target.

    It includes ALL_ROWS if one of them cannot be told from the rest of the table.
    """
    manifest, perimeter = delivery.manifest, delivery.perimeter
    if manifest.border is None or perimeter is None:
        return NO_ROWS
    missed: RowFilter = NO_ROWS
    for old in undelivered:
        row_filter = filter_of(with_new_windows_only(old, delivery.last_delivered))
        # After a full load, the destination has only this table's rows, which are found by value.
        if (
            row_filter == ALL_ROWS
            and delivery.last_delivered
            and filter_of(delivery.last_delivered) == ALL_ROWS
        ):
            continue
        unchanged_columns = dict(set(old.columns) & set(manifest.columns))
        for clause in ALL_ROWS if row_filter is None else row_filter:
            if not _is_within(clause, perimeter) and all(slices for _, slices in clause):
                missed += (
                    (clause,)
                    if all(key.name in unchanged_columns for key, _ in clause)
                    else ALL_ROWS
                )
    return missed


def _is_within(clause: Clause, row_filter: RowFilter) -> bool:
    """Whether the filter has a clause on the same keys, with all of this one's slices."""
    return any(
        [key for key, _ in clause] == [key for key, _ in other]
        and all(
            set(own) <= set(theirs) for (_, own), (_, theirs) in zip(clause, other, strict=True)
        )
        for other in row_filter
    )


def lost_windows(delivery: Delivery, target: Target) -> RowFilter:
    """The filter for the windows delivered earlier, if the target has no row left in any.

    Sending them again then touches no one else's rows.
    """
    earlier = [
        r for r in kept_segments(delivery.manifest) if r.data_file.rows and r.segment.closes_at
    ]
    if not (earlier and all(column.exists for column in target.columns)):
        return NO_ROWS
    row_filter = filter_of(delivery.manifest, earlier) or NO_ROWS
    return NO_ROWS if target.count(row_filter) else row_filter


def bounded_perimeters(delivery: Delivery, missed: RowFilter, target: str) -> RowFilter:
    """The missed perimeters that have bounds. One with none is refused, or left out by --full.

    A run with a perimeter never replaces the whole of a table that others may share.
    """
    if ALL_ROWS[0] in missed and not delivery.options.full:
        raise ConfigError(
            f"an earlier load never reached {target}. It had no perimeter, or one on a column that "
            "has changed since, so completing it would replace rows outside this perimeter. Run "
            "with no perimeter to replace them, or with --full to leave them.",
            "destination",
        )
    return tuple(filter(None, missed))
