"""Take members or whole windows out of a feed's table. Touches no source."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

from seg_assets.core.errors import ConfigError, did_you_mean
from seg_assets.core.slices import KeyRange
from seg_assets.core.values import local
from seg_assets.lake.codec import dump_journal_entry
from seg_assets.lake.records import DataFile, Manifest, SegmentRecord
from seg_assets.lake.state import State
from seg_assets.lake.table import schema_of
from seg_assets.loaders.feeds.jobs import WriteJob


def without_members(state: State, column: str, doomed: Sequence[str]) -> list[SegmentRecord]:
    known = {member.name for record in state.records for member in record.members}
    if unknown := [name for name in doomed if name not in known]:
        raise ConfigError(
            f"the table has no rows of {unknown[0]}. {did_you_mean(unknown[0], sorted(known))}"
        )
    # A segment that waits in the journal would bring them back with the next merge.
    for path, note in state.journal.items():
        if any(member.name in doomed for record in note.records for member in record.members):
            left = _without(state, filter(state.holds, note.records), column, doomed)
            state.table.store.write(path, dump_journal_entry(replace(note, records=tuple(left))))
    return _without(state, state.records, column, doomed)


def _without(
    state: State, records: Iterable[SegmentRecord], column: str, doomed: Sequence[str]
) -> list[SegmentRecord]:
    left = []
    for record in records:
        data_file, members = (
            record.data_file,
            tuple(m for m in record.members if m.name not in doomed),
        )
        if members and any(member.rows for member in record.members if member.name in doomed):
            carry = [(data_file, [member.name for member in members])]
            job = WriteJob(state.table.store, schema_of(data_file.columns), column, carry)
            data_file = job.run(lambda _: None)
        if members:
            left.append(replace(record, data_file=data_file, members=members))
    return left


def without_days(
    manifest: Manifest, first_day: date | None, last_day: date | None, zone: ZoneInfo
) -> list[SegmentRecord]:
    """The windows stay, empty, so that a relative perimeter takes none of them for a hole.

    They are dated now, so that no earlier read that waits in the journal takes their place.
    """
    records, now = [], datetime.now(UTC)
    for record in manifest.records:
        window = record.segment.slice
        if isinstance(window, KeyRange) and record.segment.closes_at:
            assert isinstance(window.start, date)
            opens = local(window.start, zone).date()
            closes = local(record.segment.closes_at - timedelta(microseconds=1), zone).date()
            first, last = max(first_day or opens, opens), min(last_day or closes, closes)
            if (first, last) == (opens, closes):
                members = tuple(replace(member, rows=0) for member in record.members)
                empty = DataFile(record.data_file.columns)
                record = replace(record, data_file=empty, members=members, checked_at=now)
            elif first <= last and record.data_file.rows:
                raise ConfigError(
                    f"the window from {opens} to {closes} goes whole or not at all, since nothing "
                    "tells the day of its rows. Move --from or --to."
                )
        records.append(record)
    return records
