"""Build the filters that select a table's rows in its target, from the table's manifest.

A merge touches no row outside its filter, except copies of rows that the lake has removed.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from seg_assets.core.files import FILE_COLUMN
from seg_assets.core.plan import TIME_KINDS, Key, Segment
from seg_assets.core.segment_info import ACCOUNT_COLUMN
from seg_assets.core.slices import KeyRange, Slice, ValueSet
from seg_assets.core.values import local, time_for
from seg_assets.destinations.row_filters import ALL_ROWS, Clause, RowFilter
from seg_assets.lake.records import Border, Manifest, SegmentRecord

_BY_MEMBER = ("files", "accounts")


def is_by_segment(manifest: Manifest) -> bool:
    """Whether a filter on the target's columns can select the rows of any one segment."""
    by_window = manifest.accumulation == "windows" and manifest.border is not None
    return by_window or manifest.accumulation in _BY_MEMBER


@dataclass(frozen=True, kw_only=True)
class _NarrowedManifest(Manifest):
    """A manifest whose perimeter leaves out the windows with the keys in `outside`."""

    outside: frozenset[str]


def with_new_windows_only(manifest: Manifest, last_delivered: Manifest | None) -> Manifest:
    """The manifest, with its perimeter narrowed to the windows read since the last delivery."""
    if not (last_delivered and manifest.border and is_by_segment(manifest)):
        return manifest
    delivered_at = max(
        [last_delivered.checked_at, *(record.checked_at for record in last_delivered.records)]
    )
    outside = (
        r for r in manifest.records if r.checked_at <= delivered_at or not was_read(r, manifest)
    )
    return _NarrowedManifest(**vars(manifest), outside=frozenset(record.key for record in outside))


def was_read(record: SegmentRecord, manifest: Manifest) -> bool:
    """Whether a segment was read from the source, and not put together from others in the lake."""
    return bool(record.fingerprint or record.members) or record.checked_at == manifest.checked_at


def segments_in_perimeter(manifest: Manifest) -> list[SegmentRecord]:
    """The segments inside the perimeter."""
    return [record for record in manifest.records if not _is_kept(record, manifest)]


def kept_segments(manifest: Manifest) -> list[SegmentRecord]:
    """The segments outside the perimeter, which hold the kept rows."""
    return [record for record in manifest.records if _is_kept(record, manifest)]


def mixed_segments(manifest: Manifest) -> list[SegmentRecord]:
    """The kept segments that may have rows inside the perimeter too."""
    return [
        r for r in kept_segments(manifest) if r.key in manifest.kept_ranges and r.data_file.rows
    ]


def _is_kept(record: SegmentRecord, manifest: Manifest) -> bool:
    is_earlier = isinstance(manifest, _NarrowedManifest) and record.key in manifest.outside
    return is_earlier or (manifest.is_kept(record) and manifest.border is not None)


def filter_of(
    manifest: Manifest, records: Sequence[SegmentRecord] | None = None
) -> RowFilter | None:
    """The filter for these segments, or for the perimeter. None if no loaded column gives one."""
    records = segments_in_perimeter(manifest) if records is None else records
    border, member = manifest.border, _member_column(manifest)
    if manifest.accumulation == "offsets":
        return _message_filter(records)
    if border and border.perimeter:
        return (_slice_clause(border, [border.perimeter]),)
    if not (border or member):
        return None if manifest.accumulates or manifest.perimeter else ALL_ROWS
    if member is None:
        assert border
        return _window_filter(border, (record.segment for record in records))
    if border is None:
        return (_member_clause(member, frozenset().union(*map(_member_names, records))),)
    # An account has only the windows that were read for it.
    windows: dict[frozenset[str], list[Segment]] = {}
    for record in records:
        windows.setdefault(_member_names(record), []).append(record.segment)
    return tuple(
        clause + _member_clause(member, names)
        for names, segments in windows.items()
        for clause in _window_filter(border, segments)
    )


def days_or_values(border: Border, values: Iterable[Any]) -> ValueSet:
    """The distinct days of these split key values, or the values if the perimeter is not of days.

    Any perimeter that has these values has at least that much.
    """
    zone = ZoneInfo(border.zone)
    days = _has_days(border)
    distinct = {local(v, zone).date() if days and isinstance(v, datetime) else v for v in values}
    return ValueSet(tuple(sorted(distinct, key=lambda value: (value is None, value))))


def clause_for(border: Border, days_or_keys: ValueSet) -> Clause:
    """The clause for the rows that have one of the result of `days_or_values`."""
    if stored := border.key.stored_as:
        return (
            (Key(border.key.name, (), "integer" if stored.numeric else "text"), (days_or_keys,)),
        )
    if not _has_days(border):
        return ((border.key, (days_or_keys,)),)
    days = [
        KeyRange(day, day + timedelta(1)) for day in days_or_keys.values if isinstance(day, date)
    ]
    if None in days_or_keys.values:
        return _slice_clause(border, [*days, ValueSet((None,))])
    return _slice_clause(border, days)


def _has_days(border: Border) -> bool:
    return border.key.kind in TIME_KINDS and not isinstance(border.perimeter, ValueSet)


def _window_filter(border: Border, segments: Iterable[Segment]) -> RowFilter:
    slices = [s.slice for s in sorted(segments, key=lambda s: s.key) if s.closes_at]
    ranges = [piece for piece in slices if not isinstance(piece, ValueSet)]
    values = [value for piece in slices if isinstance(piece, ValueSet) for value in piece.values]
    partial_windows = (clause_for(border, ValueSet(tuple(values))),) if values else ()
    return (_slice_clause(border, ranges), *partial_windows)


def _slice_clause(border: Border, slices: Iterable[Slice]) -> Clause:
    zone = ZoneInfo(border.zone)
    return ((border.key, tuple(_with_key_type(border.key, piece, zone) for piece in slices)),)


def _with_key_type(key: Key, piece: Slice, zone: ZoneInfo) -> Slice:
    """A slice with bounds of the key's type: a table may be cut by the date of a timestamp."""
    if not (isinstance(piece, KeyRange) and key.kind in TIME_KINDS):
        return piece
    start, stop = (
        time_for(key, end, zone) if isinstance(end, date) else end
        for end in (piece.start, piece.stop)
    )
    return replace(piece, start=start, stop=stop)


def _message_filter(records: Sequence[SegmentRecord]) -> RowFilter:
    """The filter for each partition's messages, from the lake's first offset on.

    Earlier ones may have come from a lake that is gone, and be in the topic no more.
    """
    firsts: dict[KeyRange, int] = {}
    for profile in (record.data_file.profile for record in records if record.data_file.rows):
        least, most = (int(bound or 0) for bound in profile["_partition"][1:])
        partitions, first = KeyRange(least, most + 1), int(profile["_offset"][1] or 0)
        firsts[partitions] = min(first, firsts.get(partitions, first))
    partition, offset = Key("_partition", (), "integer"), Key("_offset", (), "integer")
    return tuple(
        ((partition, (partitions,)), (offset, (KeyRange(first),)))
        for partitions, first in firsts.items()
    )


def _member_column(manifest: Manifest) -> str | None:
    """The column that names each row's account or file, if the table is loaded by those."""
    has_members = manifest.accumulation in _BY_MEMBER or (
        manifest.accumulates and any(r.members or r.files for r in manifest.records)
    )
    columns = dict(manifest.columns) if has_members else {}
    return next((name for name in (ACCOUNT_COLUMN, FILE_COLUMN) if name in columns), None)


def _member_names(record: SegmentRecord) -> frozenset[str]:
    """The accounts and files whose rows a segment holds."""
    members = {member.name for member in record.members if member.read_at}
    return frozenset(members | {file.name for file in record.files if file.stamp or file.rows})


def _member_clause(column: str, names: Iterable[str]) -> Clause:
    return ((Key(column, (), "text"), (ValueSet(tuple(sorted(names))),)),)
