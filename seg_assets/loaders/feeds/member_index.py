"""Where the lake has each member's rows: in the table, or in segments that wait for a merge."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from seg_assets.lake.records import KEPT, DataFile, Member, SegmentRecord
from seg_assets.lake.state import State
from seg_assets.lake.writer import columns_of


@dataclass(frozen=True, slots=True)
class Holding:
    member: Member
    homes: tuple[SegmentRecord, ...] = ()
    staged: bool = False


Held = dict[str, Holding]
"""By member."""


def by_segment(
    published: Iterable[SegmentRecord], staged: Iterable[SegmentRecord]
) -> dict[str, Held]:
    found = {r.key: {m.name: Holding(m, (r,)) for m in r.members} for r in published}
    for record in staged:
        _take_later(found.setdefault(record.key, {}), record)
    return found


def by_member(published: Iterable[SegmentRecord], staged: Iterable[SegmentRecord]) -> Held:
    """Whatever segments their rows are in."""
    held: Held = {}
    for record in published:
        for member in record.members:
            if before := held.get(member.name):
                member = replace(member, rows=member.rows + before.member.rows)
            held[member.name] = Holding(member, (*(before.homes if before else ()), record))
    for record in staged:
        _take_later(held, record)
    return held


def as_it_is(held: Mapping[str, Holding]) -> SegmentRecord | None:
    """The receipt whose file has all these members' rows, and no others."""
    filled = {name: holding for name, holding in held.items() if holding.member.rows}
    homes = {id(home): home for holding in (filled or held).values() for home in holding.homes}
    if len(homes) != 1:
        return None
    [home] = homes.values()
    return home if {m.name for m in home.members if m.rows} == filled.keys() else None


def compacted(state: State, holding: Holding) -> Holding | None:
    """The same rows in the files that another tool has put in the place of ours."""
    published = state.published
    assert published
    live, homes = published.live, holding.homes
    if any(map(state.is_lost, homes)):
        return None
    data_files = (
        DataFile(columns_of(live.schema), rows=1, path=path) for path in state.compacted_files
    )
    others = [
        SegmentRecord(KEPT, data_file, published.manifest.checked_at) for data_file in data_files
    ]
    return replace(holding, homes=(*(h for h in homes if h.data_file.path in live.paths), *others))


def _take_later(held: Held, record: SegmentRecord) -> None:
    """A waiting segment may have carried rows that a merge has replaced since."""
    for member in record.members:
        if member.name not in held or member.read_at >= held[member.name].member.read_at:
            held[member.name] = Holding(member, (record,), staged=True)
