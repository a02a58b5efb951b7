"""Plan what to send to a target, given the manifest that was last delivered to it.

The old and the new rows of the changed segments are compared in the lake, and only those that
differ are sent. Where a filter can select a segment's rows, a second plan replaces them whole.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from seg_assets.delivery.row_filters import (
    filter_of,
    is_by_segment,
    mixed_segments,
    segments_in_perimeter,
)
from seg_assets.destinations.row_filters import ALL_ROWS, NO_ROWS, RowFilter
from seg_assets.lake.records import KEPT, Columns, Manifest, SegmentRecord


@dataclass(frozen=True)
class Spared:
    """The rows of a target that a plan changes one by one, and that could be replaced whole."""

    row_filter: RowFilter
    delivered: Sequence[SegmentRecord]
    """Segments of the last delivery, with all of its rows that the filter selects."""
    rows: int
    """How many rows would be sent to replace them."""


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
    spares: Spared | None = None
    old_within: RowFilter = ALL_ROWS
    """A filter that selects all `old` rows, so that the target's indexes can find them."""

    @property
    def compares(self) -> bool:
        return bool(self.old or self.new)

    @property
    def is_empty(self) -> bool:
        return not (self.row_filter or self.segments or self.compares)


def plan_changes(manifest: Manifest, before: Manifest) -> list[DeliveryPlan]:
    """The plans that send the changes since the manifest `before`, the one that sends least first.

    If none of them works, all rows have to be sent.
    """
    if is_by_segment(manifest):
        plans = [_plan_within_segments(manifest, before), _plan_by_segment(manifest, before)]
    elif manifest.border and manifest.border != before.border:
        whole = _plan_moved_perimeter(manifest, before)
        plans = [_plan_within_perimeter(manifest, before, whole), whole]
    else:
        plans = [_plan_by_row(manifest, before)]
    comparable = set(before.columns) <= set(manifest.columns)
    return [
        plan
        for plan in plans
        if plan and (comparable or (is_by_segment(manifest) and not plan.compares))
    ]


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


def _plan_within_segments(manifest: Manifest, before: Manifest) -> DeliveryPlan | None:
    """Send only the changed rows of the segments that the target has in an earlier version."""
    if (before.layout, before.border) != (manifest.layout, manifest.border):
        return None
    earlier = {_place(record): record for record in with_rows(missing_from(manifest, before))}
    changed = with_rows(_changed_in_perimeter(manifest, before))
    new = [record for record in changed if _is_alike(record, earlier.get(_place(record)))]
    old = [earlier[_place(record)] for record in new]
    plan = _plan_by_segment(manifest, before, {record.key for record in new}) if new else None
    if plan is None or (row_filter := filter_of(manifest, [*old, *new])) is None:
        return None
    return replace(
        plan,
        spares=Spared(row_filter, with_rows(missing_from(manifest, before)), _rows(new)),
        old_within=row_filter if len(plan.old) == len(old) else ALL_ROWS,
    )


def _plan_by_segment(
    manifest: Manifest, before: Manifest, compared: Collection[str] = ()
) -> DeliveryPlan | None:
    """Replace the perimeter's changed segments whole, except those whose keys are `compared`."""
    removed, added = missing_from(manifest, before), missing_from(before, manifest)
    segments = [r for r in _changed_in_perimeter(manifest, before) if r.key not in compared]
    if manifest.border:
        inside = _same_windows(segments, manifest, before)
    else:
        inside = [r for r in removed if r.key != KEPT.key and r.key not in compared]
    row_filter = filter_of(manifest, [*segments, *inside]) if segments or inside else NO_ROWS
    if row_filter is None or (inside and not is_by_segment(before)):
        return None
    new = with_rows(added, segments)
    return DeliveryPlan(
        row_filter, segments, with_rows(removed, inside), new, filtered=new if inside else ()
    )


def _changed_in_perimeter(manifest: Manifest, before: Manifest) -> list[SegmentRecord]:
    perimeter_ids = set(map(id, segments_in_perimeter(manifest)))
    return [record for record in missing_from(before, manifest) if id(record) in perimeter_ids]


def _is_alike(new: SegmentRecord, old: SegmentRecord | None) -> bool:
    """Whether they have the same columns. One that a segment lacked may have a default there."""
    return old is not None and old.data_file.columns == new.data_file.columns


def _same_windows(
    new: Sequence[SegmentRecord], manifest: Manifest, before: Manifest
) -> list[SegmentRecord]:
    """The segments of `before` that have the same windows as these new ones."""
    same_cut = (before.layout, before.border) == (manifest.layout, manifest.border)
    windows = {r.key: r.segment.slice for r in new if r.segment.closes_at and same_cut}
    return [r for r in before.records if windows.get(r.key) == r.segment.slice]


def _plan_moved_perimeter(manifest: Manifest, before: Manifest) -> DeliveryPlan:
    row_filter, segments = filter_of(manifest), segments_in_perimeter(manifest)
    assert row_filter
    return DeliveryPlan(
        row_filter,
        segments,
        with_rows(before.records),
        with_rows(manifest.records, segments),
        mixed_segments(manifest),
    )


def _plan_within_perimeter(
    manifest: Manifest, before: Manifest, whole: DeliveryPlan
) -> DeliveryPlan | None:
    """Send only the changed rows of a perimeter that has moved."""
    if before.border is None or _file_columns(before) != _file_columns(manifest):
        return None
    plan = _plan_rows(manifest, before, whole)
    return plan if plan.compares else None


def _plan_by_row(manifest: Manifest, before: Manifest) -> DeliveryPlan | None:
    if manifest.accumulates or manifest.perimeter:
        return _plan_rows(manifest, before)
    # The target may have had a column that is new to the table, with values of its own.
    has_new_columns = not _file_columns(manifest) <= _file_columns(before)
    all_changed = len(missing_from(before, manifest)) == len(manifest.records)
    if before.perimeter or (has_new_columns and all_changed):
        return None
    return _plan_rows(manifest, before, DeliveryPlan(ALL_ROWS, manifest.records))


def _plan_rows(
    manifest: Manifest, before: Manifest, whole: DeliveryPlan | None = None
) -> DeliveryPlan:
    """Compare all changed segments. `whole` is the plan that would replace their rows instead."""
    old, new = with_rows(missing_from(manifest, before)), with_rows(missing_from(before, manifest))
    if whole is None:
        return DeliveryPlan(old=old, new=new)
    # Of a filtered segment fewer rows may be sent, which costs at most a comparison too many.
    rows = _rows([*whole.segments, *whole.filtered])
    spares = Spared(whole.row_filter, with_rows(before.records), rows)
    return DeliveryPlan(old=old, new=new, spares=spares)


def _file_columns(manifest: Manifest) -> set[Columns]:
    return {record.data_file.columns for record in with_rows(manifest.records)}


def _rows(records: Sequence[SegmentRecord]) -> int:
    return sum(record.data_file.rows for record in records)


def missing_from(other: Manifest, manifest: Manifest) -> list[SegmentRecord]:
    """The segments of `manifest` that `other` does not have."""
    known = set(map(_identity, other.records))
    return [record for record in manifest.records if _identity(record) not in known]


def _identity(record: SegmentRecord) -> tuple[object, ...]:
    return _place(record), record.data_file.version if record.data_file.rows else ""


def _place(record: SegmentRecord) -> tuple[object, ...]:
    """What makes two records the same segment, whatever rows it has."""
    return record.key, record.segment.slice if record.segment.closes_at else None


def with_rows(
    records: Sequence[SegmentRecord], excluded: Sequence[SegmentRecord] = ()
) -> list[SegmentRecord]:
    """The segments that have rows, except those in `excluded`."""
    others = set(map(id, excluded))
    return [record for record in records if record.data_file.rows and id(record) not in others]
