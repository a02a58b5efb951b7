"""What to send when a destination's rows cannot be brought up to date one by one."""

from collections.abc import Sequence
from dataclasses import replace

from seg_assets.core.errors import ConfigError
from seg_assets.delivery.areas import area_of, covered, is_by_segment, loose
from seg_assets.delivery.delivery import Delivery
from seg_assets.delivery.pending_ranges import within_bounds
from seg_assets.delivery.shipment import Shipment, kept_changes
from seg_assets.destinations.areas import EVERYTHING, NOTHING, Area
from seg_assets.destinations.target import Target
from seg_assets.lake.records import Manifest


def afresh(
    delivery: Delivery, target: Target, earlier: Sequence[Manifest], missed: Area
) -> Shipment:
    """All that is ours is replaced, with what `earlier` merges brought and the table has lost.

    The first of those was given.
    """
    manifest, area = delivery.manifest, delivery.ours
    if area == EVERYTHING or (held := target.count(EVERYTHING)) == 0:
        return Shipment(EVERYTHING, manifest.records)
    if area is None:
        if delivery.merged_last and held <= earlier[0].rows:
            return Shipment(EVERYTHING, manifest.records)
        raise ConfigError(
            f"{target.name} has rows that may be someone else's, and no loaded column tells which "
            "rows this table stands for. Cut it on a date column that is loaded, or name a new "
            "table.",
            "destination",
        )
    area += within_bounds(delivery, missed, str(target.name))
    for old in earlier if manifest.border is None else ():
        if _is_cut_alike(manifest, old):
            area += area_of(old) or NOTHING
    in_part = loose(manifest) if area != delivery.ours else []
    shipment = Shipment(area, covered(manifest), in_part=in_part, is_afresh=True)
    if not (delivery.given and manifest.border):
        return shipment
    old_rows, new_rows = kept_changes(manifest, delivery.given)
    if all(map(delivery.state.holds, old_rows)):
        return replace(shipment, old=old_rows, new=new_rows)
    if delivery.options.full:
        return shipment
    raise ConfigError(
        f"the lake no longer has the rows that {target.name} was last given, so they cannot be "
        "told from others' rows outside the perimeter. Run with --full to replace the perimeter "
        "alone, or empty that table to have all rows sent.",
        "destination",
    )


def _is_cut_alike(manifest: Manifest, old: Manifest) -> bool:
    if manifest.layout == old.layout == "offsets":
        return True
    keys = [{key.name for box in area_of(own) or () for key, _ in box} for own in (manifest, old)]
    by_segment = is_by_segment(old) and is_by_segment(manifest)
    return by_segment and keys[0] >= keys[1] and old.border is None
