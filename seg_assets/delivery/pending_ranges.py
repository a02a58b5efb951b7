"""What a merge replaces beside its own perimeter, since the destination never got it or lost it."""

from collections.abc import Sequence

from seg_assets.core.errors import ConfigError
from seg_assets.delivery.areas import area_of, loose, settled
from seg_assets.delivery.delivery import Delivery
from seg_assets.destinations.areas import EVERYTHING, NOTHING, Area
from seg_assets.destinations.target import Target
from seg_assets.lake.records import Manifest


def missed_perimeters(delivery: Delivery, owed: Sequence[Manifest]) -> Area:
    """EVERYTHING is among them if one cannot be told from the rest of the table."""
    manifest, ours = delivery.manifest, delivery.ours
    if manifest.border is None or ours is None:
        return NOTHING
    missed: Area = NOTHING
    for old in owed:
        area = area_of(settled(old, delivery.given))
        # After a full load, the destination has no rows but ours, which are found by value.
        if area == EVERYTHING and delivery.given and area_of(delivery.given) == EVERYTHING:
            continue
        alike = dict(set(old.columns) & set(manifest.columns))
        for box in EVERYTHING if area is None else area:
            if box not in ours and all(slices for _, slices in box):
                missed += (box if all(key.name in alike for key, _ in box) else (),)
    return missed


def lost_windows(delivery: Delivery, target: Target) -> Area:
    """The earlier ones, if no row is left in any: sending them again touches no one else's."""
    earlier = [r for r in loose(delivery.manifest) if r.data_file.rows and r.segment.closes_at]
    if not (earlier and all(column.exists for column in target.columns)):
        return NOTHING
    area = area_of(delivery.manifest, earlier) or NOTHING
    return NOTHING if target.count(area) else area


def within_bounds(delivery: Delivery, missed: Area, target: str) -> Area:
    """A run with a perimeter never replaces the whole of a table that others may share."""
    if EVERYTHING[0] in missed and not delivery.options.full:
        raise ConfigError(
            f"an earlier load never reached {target}. It had no perimeter, or one on a column that "
            "has changed since, so completing it would replace rows outside this perimeter. Run "
            "with no perimeter to replace them, or with --full to leave them.",
            "destination",
        )
    return tuple(filter(None, missed))
