"""Plan what to send to a target, given the manifest that was last delivered to it.

A segment whose rows a filter can select replaces them whole. For any other, the old and the new
rows are compared in the lake, and only those that differ are sent.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from seg_assets.delivery.row_filters import filter_of, is_by_segment, segments_in_perimeter
from seg_assets.destinations.row_filters import NO_ROWS, RowFilter
from seg_assets.lake.records import KEPT, Manifest, SegmentRecord


@dataclass(frozen=True)
class DeliveryPlan:
    """Which rows of a target a merge replaces, and which segments supply the new ones."""

    row_filter: RowFilter = NO_ROWS
    segments: Sequence[SegmentRecord] = ()
    """The segments that are sent whole, and replace the rows that `row_filter` selects."""
    old: Sequence[SegmentRecord] = ()
    new: Sequence[SegmentRecord] = ()
    """Compared with `old`, outside `row_filter`. Only the rows that differ are sent."""
    filtered: Sequence[SegmentRecord] = ()
    """Segments of which only the rows that `row_filter` selects are sent."""
    is_full_resync: bool = False
    """Whether this is the last resort, in which the target may lack some of the `old` rows."""

    @property
    def compares(self) -> bool:
        return bool(self.old or self.new)

    @property
    def is_empty(self) -> bool:
        return not (self.row_filter or self.segments or self.compares)


def plan_changes(manifest: Manifest, before: Manifest) -> DeliveryPlan | None:
    """Plan to send the changes since the manifest `before`. None if all rows have to be sent."""
    if is_by_segment(manifest):
        plan = _plan_by_segment(manifest, before)
    elif manifest.border and manifest.border != before.border:
        plan = _plan_moved_perimeter(manifest, before)
    else:
        plan = _plan_by_row(manifest, before)
    comparable = set(before.columns) <= set(manifest.columns)
    if plan and not comparable and (plan.compares or not is_by_segment(manifest)):
        return None
    return plan


def kept_changes(
    manifest: Manifest, before: Manifest
) -> tuple[list[SegmentRecord], list[SegmentRecord]]:
    """The old and the new segments whose rows may differ outside the perimeter."""
    inside = segments_in_perimeter(manifest)
    if filter_of(before) == filter_of(manifest):
        replaced = segments_in_perimeter(before)
    else:
        # An account may have left its segment, and so the perimeter.
        replaced = [r for r in _same_windows(inside, manifest, before) if not r.members]
    old = with_rows(missing_from(manifest, before), replaced)
    new = with_rows(missing_from(before, manifest), inside)
    return old, new


def _plan_by_segment(manifest: Manifest, before: Manifest) -> DeliveryPlan | None:
    removed, added = missing_from(manifest, before), missing_from(before, manifest)
    perimeter_ids = set(map(id, segments_in_perimeter(manifest)))
    segments = [record for record in added if id(record) in perimeter_ids]
    if manifest.border:
        inside = _same_windows(segments, manifest, before)
    else:
        inside = [record for record in removed if record.key != KEPT.key]
    row_filter = filter_of(manifest, [*segments, *inside]) if segments or inside else NO_ROWS
    if row_filter is None or (inside and not is_by_segment(before)):
        return None
    new = with_rows(added, segments)
    return DeliveryPlan(
        row_filter, segments, with_rows(removed, inside), new, filtered=new if inside else ()
    )


def _same_windows(
    new: Sequence[SegmentRecord], manifest: Manifest, before: Manifest
) -> list[SegmentRecord]:
    """The segments of `before` that have the same windows as these new ones."""
    same_cut = (before.layout, before.border) == (manifest.layout, manifest.border)
    windows = {r.key: r.segment.slice for r in new if r.segment.closes_at and same_cut}
    return [r for r in before.records if windows.get(r.key) == r.segment.slice]


def _plan_moved_perimeter(manifest: Manifest, before: Manifest) -> DeliveryPlan | None:
    row_filter, segments = filter_of(manifest), segments_in_perimeter(manifest)
    assert row_filter
    return DeliveryPlan(
        row_filter, segments, with_rows(before.records), with_rows(manifest.records, segments)
    )


def _plan_by_row(manifest: Manifest, before: Manifest) -> DeliveryPlan | None:
    removed, added = missing_from(manifest, before), missing_from(before, manifest)
    is_full_load = not (manifest.accumulates or manifest.perimeter)
    if is_full_load and (before.perimeter or len(added) == len(manifest.records)):
        return None
    return DeliveryPlan(old=with_rows(removed), new=with_rows(added))


def missing_from(other: Manifest, manifest: Manifest) -> list[SegmentRecord]:
    """The segments of `manifest` that `other` does not have."""
    known = set(map(_identity, other.records))
    return [record for record in manifest.records if _identity(record) not in known]


def _identity(record: SegmentRecord) -> tuple[object, ...]:
    window = record.segment.slice if record.segment.closes_at else None
    return record.key, window, record.data_file.version if record.data_file.rows else ""


def with_rows(
    records: Sequence[SegmentRecord], excluded: Sequence[SegmentRecord] = ()
) -> list[SegmentRecord]:
    """The segments that have rows, except those in `excluded`."""
    others = set(map(id, excluded))
    return [record for record in records if record.data_file.rows and id(record) not in others]
