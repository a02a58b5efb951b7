"""What to send when a destination's rows cannot be brought up to date one by one."""

from collections.abc import Sequence
from dataclasses import replace

from seg_assets.core.errors import ConfigError
from seg_assets.destinations.areas import EVERYTHING, NOTHING, Area
from seg_assets.destinations.target import Target
from seg_assets.engine.delivery.areas import area_of, covered, is_by_segment, loose
from seg_assets.engine.delivery.delivery import Delivery
from seg_assets.engine.delivery.shipment import Shipment, filled
from seg_assets.lake.records import Manifest, Receipt


def afresh(
    delivery: Delivery, target: Target, earlier: Sequence[Manifest], missed: Area, *, is_last: bool
) -> Shipment:
    """All that is ours is replaced, with what `earlier` merges brought and the table has lost.

    The first of those was given, and `is_last` if no other project has merged since.
    """
    manifest, area = delivery.manifest, delivery.ours
    if area == EVERYTHING or (held := target.count(EVERYTHING)) == 0:
        return Shipment(EVERYTHING, manifest.receipts)
    if area is None:
        if is_last and held <= earlier[0].rows:
            return Shipment(EVERYTHING, manifest.receipts)
        raise ConfigError(
            f"{target.name} has rows that may be someone else's, and no loaded column tells which "
            "rows this table stands for. Cut it on a date column that is loaded, or name a new "
            "table.",
            "destination",
        )
    area += missed
    for old in earlier:
        if _is_cut_alike(manifest, old):
            area += area_of(old) or NOTHING
    in_part = loose(manifest) if area != delivery.ours else []
    shipment = Shipment(area, covered(manifest), in_part=in_part, is_afresh=True)
    if earlier and (given := _kept_then(delivery, target, earlier[0])) is not None:
        return replace(shipment, old=given, new=filled(loose(manifest)))
    return shipment


def missed_perimeters(delivery: Delivery, owed: Sequence[Manifest]) -> Area:
    """Those that were loaded and never merged, and that the table's own area does not stand for."""
    manifest, ours = delivery.manifest, delivery.ours
    if not (manifest.border and ours):
        return NOTHING
    return tuple(
        box
        for old in owed
        if not _is_cut_alike(manifest, old)
        for box in area_of(old) or NOTHING
        if box not in ours
        and {key.name for key, _ in box} <= dict(set(old.columns) & set(manifest.columns)).keys()
    )


def _is_cut_alike(manifest: Manifest, old: Manifest) -> bool:
    if manifest.layout == old.layout == "offsets":
        return True
    keys = [{key.name for box in area_of(own) or () for key, _ in box} for own in (manifest, old)]
    by_segment = is_by_segment(old) and is_by_segment(manifest)
    return by_segment and keys[0] >= keys[1] and old.border == manifest.border


def _kept_then(delivery: Delivery, target: Target, given: Manifest) -> list[Receipt] | None:
    """Its segments that may have rows outside today's area. None if those need no comparing."""
    manifest = delivery.manifest
    if manifest.border is None:
        return None
    same_area = _is_cut_alike(manifest, given) or area_of(given) == delivery.ours
    receipts = loose(given) if same_area else given.receipts
    if same_area and receipts == loose(manifest):
        return None
    if all(map(delivery.state.holds, receipts)):
        return filled(receipts)
    if delivery.options.full:
        return None
    raise ConfigError(
        f"the lake no longer has the rows that {target.name} was last given, so they cannot be "
        "told from others' rows outside the perimeter. Run with --full to replace the perimeter "
        "alone, or empty that table to have all rows sent.",
        "destination",
    )
