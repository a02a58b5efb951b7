"""Take members or whole windows out of a feed's table. Touches no source."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

from seg_assets.core.errors import ConfigError, did_you_mean
from seg_assets.core.slices import KeyRange
from seg_assets.core.values import local
from seg_assets.lake.codec import dump_journal_entry
from seg_assets.lake.records import KEPT, DataFile, Manifest, SegmentRecord
from seg_assets.lake.state import State
from seg_assets.lake.table import schema_of
from seg_assets.loaders.feeds.jobs import WriteJob


def without_members(state: State, column: str, names: Sequence[str]) -> list[SegmentRecord]:
    """The published records less these members, which are also taken out of the journal."""
    known = {member.name for record in state.records for member in record.members}
    if unknown := [name for name in names if name not in known]:
        raise ConfigError(
            f"the table has no rows of {unknown[0]}. {did_you_mean(unknown[0], sorted(known))}"
        )
    # A staged segment would bring them back when it is published.
    for path, entry in state.journal.items():
        if any(member.name in names for record in entry.records for member in record.members):
            remaining = _without(state, filter(state.holds, entry.records), column, names)
            state.table.store.write(
                path, dump_journal_entry(replace(entry, records=tuple(remaining)))
            )
    return _without(state, state.records, column, names)


def _without(
    state: State, records: Iterable[SegmentRecord], column: str, names: Sequence[str]
) -> list[SegmentRecord]:
    remaining = []
    for record in records:
        data_file = record.data_file
        members = tuple(member for member in record.members if member.name not in names)
        if members and any(member.rows for member in record.members if member.name in names):
            carried = [(data_file, [member.name for member in members])]
            job = WriteJob(state.table.store, schema_of(data_file.columns), column, carried)
            data_file = job.run(lambda _: None)
        if members:
            remaining.append(replace(record, data_file=data_file, members=members))
    return remaining


def without_days(
    manifest: Manifest, first_day: date | None, last_day: date | None, zone: ZoneInfo
) -> list[SegmentRecord]:
    """The published records, with the windows of these days emptied.

    The windows stay, so that a relative perimeter takes none of them for missing. They are dated
    now, so that no earlier read that is staged takes their place.
    """
    records, now = [], datetime.now(UTC)
    for record in manifest.records:
        window = record.segment.slice
        if record.key == KEPT.key and record.data_file.rows:
            raise ConfigError(
                f"the table keeps rows of {record.members[0].name} from before its windows were "
                "cut anew, and their days are not known. Drop those first, with --account."
            )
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
                    f"the window from {opens} to {closes} can only be dropped whole, since the "
                    "day of each row is not known. Move --from or --to."
                )
        records.append(record)
    return records
