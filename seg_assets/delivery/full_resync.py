"""Plan a delivery that sends the whole perimeter again, since its changes cannot be sent alone."""

from collections.abc import Sequence
from dataclasses import replace

from seg_assets.core.errors import ConfigError
from seg_assets.delivery.context import Delivery
from seg_assets.delivery.pending_ranges import bounded_perimeters
from seg_assets.delivery.plan import DeliveryPlan, kept_changes
from seg_assets.delivery.row_filters import (
    filter_of,
    is_by_segment,
    kept_segments,
    mixed_segments,
    segments_in_perimeter,
)
from seg_assets.destinations.row_filters import ALL_ROWS, NO_ROWS, RowFilter
from seg_assets.destinations.target import Target
from seg_assets.lake.records import Manifest


def plan_full_resync(
    delivery: Delivery, target: Target, earlier: Sequence[Manifest], missed: RowFilter
) -> DeliveryPlan:
    """Plan to replace the perimeter and the `missed` ranges.

    `earlier` are the manifests of earlier merges, starting with the last one known to have
    succeeded. Rows that those brought and the table has lost since are replaced too.
    """
    manifest, row_filter = delivery.manifest, delivery.perimeter
    if row_filter == ALL_ROWS or (target_rows := target.count(ALL_ROWS)) == 0:
        return DeliveryPlan(ALL_ROWS, manifest.records)
    if row_filter is None:
        if delivery.merged_last and target_rows <= earlier[0].rows:
            return DeliveryPlan(ALL_ROWS, manifest.records)
        raise ConfigError(
            f"{target.name} has rows that may be someone else's, and no loaded column tells them "
            "from this table's. Segment it on a date column that is loaded, or name a new `table`.",
            "destination",
        )
    row_filter += bounded_perimeters(delivery, missed, str(target.name))
    for old in earlier:
        if manifest.border is None and _is_cut_alike(manifest, old):
            row_filter += filter_of(old) or NO_ROWS
    filtered = (
        kept_segments(manifest) if row_filter != delivery.perimeter else mixed_segments(manifest)
    )
    plan = DeliveryPlan(
        row_filter, segments_in_perimeter(manifest), filtered=filtered, is_full_resync=True
    )
    if not (delivery.last_delivered and manifest.border):
        return plan
    old_rows, new_rows = kept_changes(manifest, delivery.last_delivered)
    if all(map(delivery.state.holds, old_rows)):
        return replace(plan, old=old_rows, new=new_rows)
    if delivery.options.full:
        return plan
    raise ConfigError(
        f"the lake no longer has the rows that were last delivered to {target.name}, so they "
        "cannot be told from other people's rows outside the perimeter. Run with --full to replace "
        "only the perimeter, or empty the target to have all rows sent.",
        "destination",
    )


def _is_cut_alike(manifest: Manifest, old: Manifest) -> bool:
    """Whether an old manifest's filter is on columns that the new one's filter has too."""
    if manifest.accumulation == old.accumulation == "offsets":
        return True
    keys = [
        {key.name for clause in filter_of(side) or () for key, _ in clause}
        for side in (manifest, old)
    ]
    by_segment = is_by_segment(old) and is_by_segment(manifest)
    return by_segment and keys[0] >= keys[1] and old.border is None
