"""Correct the times that a run recorded while its clock was ahead.

A recorded time says that a date window was read after it closed, and which of two rows with one
key is the later. One that lies in the future, or after the storage's own time for the record, is
replaced by the last time that can be trusted.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from seg_assets.lake.records import JournalEntry, Manifest, SegmentRecord

_SKEW_SECONDS = 60
"""How far the clocks of healthy machines may be apart."""
_MOST_SECONDS_AHEAD = 365 * 86_400
"""A file that seems older than this was given a fixed date by an archive or an image."""
_TICK = 1e-5


def corrected_manifest(manifest: Manifest, stored_at: float | None) -> Manifest:
    """The manifest with no time after the present, or after `stored_at`, its file's own time."""
    ceiling = datetime.now(UTC).timestamp()
    if stored_at and manifest.checked_at.timestamp() - stored_at < _MOST_SECONDS_AHEAD:
        ceiling = min(ceiling, stored_at)
    times = {manifest.checked_at.timestamp(), *_times_in(manifest.records)}
    if not (earlier := _replacements(times, ceiling)):
        return manifest
    records = tuple(_corrected_record(record, earlier) for record in manifest.records)
    reopened = {
        old.key
        for old, new in zip(manifest.records, records, strict=True)
        if old.is_closed and not new.is_closed
    }
    return replace(
        manifest,
        records=records,
        checked_at=_corrected_time(manifest.checked_at, earlier),
        reopened=tuple(sorted({*manifest.reopened, *reopened})),
    )


def without_future_reads(entry: JournalEntry) -> JournalEntry:
    """The journal entry without the segments read in the future, which are then read again."""
    latest = datetime.now(UTC).timestamp() + _SKEW_SECONDS
    records = tuple(r for r in entry.records if r.checked_at.timestamp() <= latest)
    return entry if len(records) == len(entry.records) else replace(entry, records=records)


def _times_in(records: Sequence[SegmentRecord]) -> Iterator[float]:
    for record in records:
        yield record.checked_at.timestamp()
        yield from (member.read_at for member in record.members)
        yield from (file.arrived for file in record.files)


def _replacements(times: set[float], ceiling: float) -> dict[float, float]:
    """Map each time that is too late to an earlier one, keeping their order."""
    ahead = sorted(time for time in times if time > ceiling + _SKEW_SECONDS)
    trusted = max(times.difference(ahead, [0]), default=ceiling - len(ahead) * _TICK)
    return {time: trusted + rank * _TICK for rank, time in enumerate(ahead, 1)}


def _corrected_time(moment: datetime, earlier: dict[float, float]) -> datetime:
    seconds = earlier.get(moment.timestamp())
    return moment if seconds is None else datetime.fromtimestamp(seconds, UTC)


def _corrected_record(record: SegmentRecord, earlier: dict[float, float]) -> SegmentRecord:
    members = (replace(m, read_at=earlier.get(m.read_at, m.read_at)) for m in record.members)
    files = (replace(f, arrived=earlier.get(f.arrived, f.arrived)) for f in record.files)
    checked_at = _corrected_time(record.checked_at, earlier)
    return replace(record, checked_at=checked_at, members=tuple(members), files=tuple(files))
