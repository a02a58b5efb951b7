"""Take members or whole windows out of a feed's table. Touches no source."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

from seg_assets.core.errors import ConfigError, did_you_mean
from seg_assets.core.slices import KeyRange
from seg_assets.core.values import local
from seg_assets.lake.codec import dump_note
from seg_assets.lake.records import Manifest, Part, Receipt
from seg_assets.lake.state import State
from seg_assets.lake.table import schema_of
from seg_assets.loaders.feeds.jobs import WriteJob


def without_members(state: State, column: str, doomed: Sequence[str]) -> list[Receipt]:
    known = {member.name for receipt in state.receipts for member in receipt.members}
    if unknown := [name for name in doomed if name not in known]:
        raise ConfigError(
            f"the table has no rows of {unknown[0]}. {did_you_mean(unknown[0], sorted(known))}"
        )
    # A segment that waits in the journal would bring them back with the next merge.
    for path, note in state.notes.items():
        if any(member.name in doomed for receipt in note.receipts for member in receipt.members):
            left = _without(state, filter(state.holds, note.receipts), column, doomed)
            state.table.store.write(path, dump_note(replace(note, receipts=tuple(left))))
    return _without(state, state.receipts, column, doomed)


def _without(
    state: State, receipts: Iterable[Receipt], column: str, doomed: Sequence[str]
) -> list[Receipt]:
    left = []
    for receipt in receipts:
        part, members = receipt.part, tuple(m for m in receipt.members if m.name not in doomed)
        if members and any(member.rows for member in receipt.members if member.name in doomed):
            carry = [(part, [member.name for member in members])]
            job = WriteJob(state.table.store, schema_of(part.columns), column, carry)
            part = job.run(lambda _: None)
        if members:
            left.append(replace(receipt, part=part, members=members))
    return left


def without_days(
    manifest: Manifest, first_day: date | None, last_day: date | None, zone: ZoneInfo
) -> list[Receipt]:
    """The windows stay, empty, so that a relative perimeter takes none of them for a hole.

    They are dated now, so that no earlier read that waits in the journal takes their place.
    """
    receipts, now = [], datetime.now(UTC)
    for receipt in manifest.receipts:
        window = receipt.segment.slice
        if isinstance(window, KeyRange) and receipt.segment.closes_at:
            assert isinstance(window.start, date)
            opens = local(window.start, zone).date()
            closes = local(receipt.segment.closes_at - timedelta(microseconds=1), zone).date()
            first, last = max(first_day or opens, opens), min(last_day or closes, closes)
            if (first, last) == (opens, closes):
                members = tuple(replace(member, rows=0) for member in receipt.members)
                empty = Part(receipt.part.columns)
                receipt = replace(receipt, part=empty, members=members, checked_at=now)
            elif first <= last and receipt.part.rows:
                raise ConfigError(
                    f"the window from {opens} to {closes} goes whole or not at all, since nothing "
                    "tells the day of its rows. Move --from or --to."
                )
        receipts.append(receipt)
    return receipts
