"""Which rows of a destination stand for a table's segments. No other row is ever touched."""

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
from seg_assets.destinations.areas import EVERYTHING, Area, Box
from seg_assets.lake.records import KEPT, Border, Manifest, SegmentRecord

_BY_MEMBER = ("files", "accounts")


def is_by_segment(manifest: Manifest) -> bool:
    """Whether each segment's rows can be told from all others by their values."""
    by_window = manifest.accumulation == "windows" and manifest.border is not None
    return by_window or manifest.accumulation in _BY_MEMBER


@dataclass(frozen=True, kw_only=True)
class _Settled(Manifest):
    outside: frozenset[str]


def settled(manifest: Manifest, given: Manifest | None) -> Manifest:
    """With only those windows in its area that were read since the destination was `given` that."""
    if not (given and manifest.border and is_by_segment(manifest)):
        return manifest
    merged = max([given.checked_at, *(record.checked_at for record in given.records)])
    outside = (r for r in manifest.records if r.checked_at <= merged or not was_read(r, manifest))
    return _Settled(**vars(manifest), outside=frozenset(record.key for record in outside))


def was_read(record: SegmentRecord, manifest: Manifest) -> bool:
    """If not, it may have been put together in the lake."""
    return bool(record.fingerprint or record.members) or record.checked_at == manifest.checked_at


def covered(manifest: Manifest) -> list[SegmentRecord]:
    """The segments in the table's area."""
    return [record for record in manifest.records if not _is_loose(record, manifest)]


def loose(manifest: Manifest) -> list[SegmentRecord]:
    """The others, whose rows are kept outside a perimeter."""
    return [record for record in manifest.records if _is_loose(record, manifest)]


def _is_loose(record: SegmentRecord, manifest: Manifest) -> bool:
    is_earlier = isinstance(manifest, _Settled) and record.key in manifest.outside
    return is_earlier or (record.key == KEPT.key and manifest.border is not None)


def area_of(manifest: Manifest, records: Sequence[SegmentRecord] | None = None) -> Area | None:
    """That of these segments, or of the whole table. None if no column tells it."""
    records = covered(manifest) if records is None else records
    border, member = manifest.border, _member_column(manifest)
    if manifest.accumulation == "offsets":
        return _messages(records)
    if border and border.perimeter:
        return (_slices(border, [border.perimeter]),)
    if not (border or member):
        return None if manifest.accumulates or manifest.perimeter else EVERYTHING
    if member is None:
        assert border
        return _windows(border, (record.segment for record in records))
    if border is None:
        return (_members(member, frozenset().union(*map(_names, records))),)
    # An account has only the windows that were read for it.
    windows: dict[frozenset[str], list[Segment]] = {}
    for record in records:
        windows.setdefault(_names(record), []).append(record.segment)
    return tuple(
        box + _members(member, names)
        for names, segments in windows.items()
        for box in _windows(border, segments)
    )


def spots(border: Border, values: Iterable[Any]) -> ValueSet:
    """The least that a perimeter with these keys in it has: their days, or else themselves."""
    zone = ZoneInfo(border.zone)
    days = _has_days(border)
    found = {local(v, zone).date() if days and isinstance(v, datetime) else v for v in values}
    return ValueSet(tuple(sorted(found, key=lambda value: (value is None, value))))


def around(border: Border, found: ValueSet) -> Box:
    """The rows in these `spots`."""
    if stored := border.key.stored_as:
        return ((Key(border.key.name, (), "integer" if stored.numeric else "text"), (found,)),)
    if not _has_days(border):
        return ((border.key, (found,)),)
    days = [KeyRange(day, day + timedelta(1)) for day in found.values if isinstance(day, date)]
    return _slices(border, [*days, *[ValueSet((None,))] * (None in found.values)])


def _has_days(border: Border) -> bool:
    return border.key.kind in TIME_KINDS and not isinstance(border.perimeter, ValueSet)


def _windows(border: Border, segments: Iterable[Segment]) -> Area:
    slices = [s.slice for s in sorted(segments, key=lambda s: s.key) if s.closes_at]
    whole = [piece for piece in slices if not isinstance(piece, ValueSet)]
    values = [value for piece in slices if isinstance(piece, ValueSet) for value in piece.values]
    in_part = (around(border, ValueSet(tuple(values))),) if values else ()
    return (_slices(border, whole), *in_part)


def _slices(border: Border, slices: Iterable[Slice]) -> Box:
    zone = ZoneInfo(border.zone)
    return ((border.key, tuple(_in_terms_of(border.key, piece, zone) for piece in slices)),)


def _in_terms_of(key: Key, piece: Slice, zone: ZoneInfo) -> Slice:
    """A table may be cut by the date of a column that holds times."""
    if not (isinstance(piece, KeyRange) and key.kind in TIME_KINDS):
        return piece
    start, stop = (
        time_for(key, end, zone) if isinstance(end, date) else end
        for end in (piece.start, piece.stop)
    )
    return replace(piece, start=start, stop=stop)


def _messages(records: Sequence[SegmentRecord]) -> Area:
    """Earlier ones may have come from a lake that is gone, and be in the topic no more."""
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
    has_members = manifest.accumulation in _BY_MEMBER or (
        manifest.accumulates and any(r.members or r.files for r in manifest.records)
    )
    columns = dict(manifest.columns) if has_members else {}
    return next((name for name in (ACCOUNT_COLUMN, FILE_COLUMN) if name in columns), None)


def _names(record: SegmentRecord) -> frozenset[str]:
    members = {member.name for member in record.members if member.read_at}
    return frozenset(members | {file.name for file in record.files if file.stamp or file.rows})


def _members(column: str, names: Iterable[str]) -> Box:
    return ((Key(column, (), "text"), (ValueSet(tuple(sorted(names))),)),)
