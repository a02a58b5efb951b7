"""Find which published or staged segments hold the rows of each member of a feed."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from seg_assets.lake.records import KEPT, DataFile, Member, SegmentRecord
from seg_assets.lake.state import State
from seg_assets.lake.writer import columns_of


@dataclass(frozen=True, slots=True)
class StoredMember:
    """A member, and the segment records whose data files hold its rows."""

    member: Member
    records: tuple[SegmentRecord, ...] = ()
    staged: bool = False
    """Whether its rows are read already, and only have to be published."""


StoredMembers = dict[str, StoredMember]
"""By the member's name."""


def by_segment(
    published: Iterable[SegmentRecord], staged: Iterable[SegmentRecord]
) -> dict[str, StoredMembers]:
    """The members of each segment, by segment key."""
    segments = {r.key: {m.name: StoredMember(m, (r,)) for m in r.members} for r in published}
    for record in staged:
        _take_later(segments.setdefault(record.key, {}), record)
    return segments


def by_member(published: Iterable[SegmentRecord], staged: Iterable[SegmentRecord]) -> StoredMembers:
    """Each member with all its rows, whichever segments they are in."""
    members: StoredMembers = {}
    for record in published:
        for member in record.members:
            if before := members.get(member.name):
                member = replace(member, rows=member.rows + before.member.rows)
            members[member.name] = StoredMember(
                member, (*(before.records if before else ()), record)
            )
    for record in staged:
        _take_later(members, record)
    return members


def reusable_record(members: Mapping[str, StoredMember]) -> SegmentRecord | None:
    """The record whose file has all these members' rows, and no others."""
    with_rows = {name: stored for name, stored in members.items() if stored.member.rows}
    records = {
        id(record): record
        for stored in (with_rows or members).values()
        for record in stored.records
    }
    if len(records) != 1:
        return None
    [record] = records.values()
    return record if {m.name for m in record.members if m.rows} == with_rows.keys() else None


def in_compacted_files(state: State, stored: StoredMember) -> StoredMember | None:
    """The member in the files that another tool has compacted ours into. None if rows are lost."""
    published = state.published
    assert published
    live, records = published.live, stored.records
    if any(map(state.is_lost, records)):
        return None
    data_files = (
        DataFile(columns_of(live.schema), rows=1, path=path) for path in state.compacted_files
    )
    compacted = [
        SegmentRecord(KEPT, data_file, published.manifest.checked_at) for data_file in data_files
    ]
    return replace(
        stored, records=(*(r for r in records if r.data_file.path in live.paths), *compacted)
    )


def _take_later(members: StoredMembers, record: SegmentRecord) -> None:
    """Take a staged record's members, except those for which a later read is published."""
    for member in record.members:
        if member.name not in members or member.read_at >= members[member.name].member.read_at:
            members[member.name] = StoredMember(member, (record,), staged=True)
