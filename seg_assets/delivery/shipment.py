"""What to send to a destination, given what it was last given.

A segment whose rows can be found by a key replaces them whole. For any other, the old and the new
rows are compared in the lake, and only those that differ are sent.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from seg_assets.delivery.areas import area_of, covered, is_by_segment
from seg_assets.destinations.areas import NOTHING, Area
from seg_assets.lake.records import KEPT, Manifest, SegmentRecord


@dataclass(frozen=True)
class Shipment:
    area: Area = NOTHING
    whole: Sequence[SegmentRecord] = ()
    """They replace the rows in `area`."""
    old: Sequence[SegmentRecord] = ()
    new: Sequence[SegmentRecord] = ()
    """To be compared, outside `area`."""
    in_part: Sequence[SegmentRecord] = ()
    """Their rows in `area` are sent too."""
    is_afresh: bool = False
    """The destination may have lost some of the `old` rows, and there is no other way to try."""

    @property
    def compares(self) -> bool:
        return bool(self.old or self.new)

    @property
    def is_empty(self) -> bool:
        return not (self.area or self.whole or self.compares)


def since(manifest: Manifest, before: Manifest) -> Shipment | None:
    """None if it is no less than all."""
    if is_by_segment(manifest):
        shipment = _by_segment(manifest, before)
    elif manifest.border and manifest.border != before.border:
        shipment = _moved_perimeter(manifest, before)
    else:
        shipment = _by_row(manifest, before)
    comparable = set(before.columns) <= set(manifest.columns)
    if shipment and not comparable and (shipment.compares or not is_by_segment(manifest)):
        return None
    return shipment


def kept_changes(
    manifest: Manifest, before: Manifest
) -> tuple[list[SegmentRecord], list[SegmentRecord]]:
    """The old and the new segments whose rows may differ outside the table's area."""
    inside = covered(manifest)
    if area_of(before) == area_of(manifest):
        replaced = covered(before)
    else:
        # An account may have left its segment, and so the area.
        replaced = [r for r in _in_the_place_of(inside, manifest, before) if not r.members]
    return filled(missing_from(manifest, before), replaced), filled(
        missing_from(before, manifest), inside
    )


def _by_segment(manifest: Manifest, before: Manifest) -> Shipment | None:
    gone, came = missing_from(manifest, before), missing_from(before, manifest)
    ours = set(map(id, covered(manifest)))
    whole = [record for record in came if id(record) in ours]
    if manifest.border:
        inside = _in_the_place_of(whole, manifest, before)
    else:
        inside = [record for record in gone if record.key != KEPT.key]
    area = area_of(manifest, [*whole, *inside]) if whole or inside else NOTHING
    if area is None or (inside and not is_by_segment(before)):
        return None
    new = filled(came, whole)
    return Shipment(area, whole, filled(gone, inside), new, in_part=new if inside else ())


def _in_the_place_of(
    new: Sequence[SegmentRecord], manifest: Manifest, before: Manifest
) -> list[SegmentRecord]:
    """The earlier segments of these same windows."""
    same_cut = (before.layout, before.border) == (manifest.layout, manifest.border)
    windows = {r.key: r.segment.slice for r in new if r.segment.closes_at and same_cut}
    return [r for r in before.records if windows.get(r.key) == r.segment.slice]


def _moved_perimeter(manifest: Manifest, before: Manifest) -> Shipment | None:
    area, whole = area_of(manifest), covered(manifest)
    assert area
    return Shipment(area, whole, filled(before.records), filled(manifest.records, whole))


def _by_row(manifest: Manifest, before: Manifest) -> Shipment | None:
    gone, came = missing_from(manifest, before), missing_from(before, manifest)
    is_full_load = not (manifest.accumulates or manifest.perimeter)
    if is_full_load and (before.perimeter or len(came) == len(manifest.records)):
        return None
    return Shipment(old=filled(gone), new=filled(came))


def missing_from(other: Manifest, manifest: Manifest) -> list[SegmentRecord]:
    """The segments of `manifest` that `other` does not have."""
    known = set(map(_identity, other.records))
    return [record for record in manifest.records if _identity(record) not in known]


def _identity(record: SegmentRecord) -> tuple[object, ...]:
    window = record.segment.slice if record.segment.closes_at else None
    return record.key, window, record.data_file.version if record.data_file.rows else ""


def filled(
    records: Sequence[SegmentRecord], but: Sequence[SegmentRecord] = ()
) -> list[SegmentRecord]:
    others = set(map(id, but))
    return [record for record in records if record.data_file.rows and id(record) not in others]
