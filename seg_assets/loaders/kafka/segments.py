"""Cut one topic partition into segments, so that files are few and none is rewritten often.

New messages join the last segments for as long as those are small, or hardly larger than what
joins them. So sizes at least double towards the head, until a file is large enough to be left.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import cast

from seg_assets.core.plan import Segment
from seg_assets.core.slices import KeyRange
from seg_assets.lake.records import DataFile, SegmentRecord

MOST_OFFSETS = 5_000_000
SMALL_BYTES, LARGE_BYTES = 2**20, 64 * 2**20
UNCHANGED = "unchanged"


@dataclass(frozen=True)
class TopicSegment:
    """A range of one topic partition's offsets, and where its rows are to come from."""

    generation: int
    """How often the table has switched to another topic, or to a recreated one."""
    partition: int
    start: int
    stop: int
    carry: tuple[DataFile, ...] = ()
    """Data files that have some or all of its rows."""
    read: range = range(0)
    """The offsets to read from the topic."""
    reason: str = UNCHANGED
    overlaps: bool = False
    """The offsets to read include those of carried rows."""
    lost_rows: int = 0
    """How many rows its data file had, if that is missing or damaged."""
    stamp: str | None = None
    """The offset and hash of its last message, which show if the topic was recreated."""

    @property
    def key(self) -> str:
        prefix = f"topic{self.generation + 1}-" if self.generation else ""
        return f"{prefix}p{self.partition:03}-{self.start:012}"

    @property
    def log(self) -> tuple[int, int]:
        """The generation and partition, within which offsets can be compared."""
        return self.generation, self.partition

    @property
    def segment(self) -> Segment:
        return Segment(self.key, KeyRange((*self.log, self.start), (*self.log, self.stop)))

    @property
    def is_unchanged(self) -> bool:
        return self.reason == UNCHANGED

    @property
    def rows(self) -> int:
        """An upper bound on its rows, since not every offset is a message."""
        carried = sum(data_file.rows for data_file in self.carry)
        return max(carried, len(self.read)) if self.overlaps else carried + len(self.read)


def segment_of(record: SegmentRecord) -> TopicSegment:
    key_range = cast(KeyRange, record.segment.slice)
    (generation, partition, start), (*_, stop) = cast(
        tuple[tuple[int, ...], ...], (key_range.start, key_range.stop)
    )
    return TopicSegment(generation, partition, start, stop, (record.data_file,), stamp=record.stamp)


def extended(
    stored: Sequence[TopicSegment], new: TopicSegment, pinned: Collection[str]
) -> list[TopicSegment]:
    """A partition's segments once it has the `new` offsets. The `pinned` keys stay."""
    segments, added = list(stored), []
    for start in range(new.start, new.stop, MOST_OFFSETS):
        read = range(start, min(start + MOST_OFFSETS, new.stop))
        added.append(replace(new, start=start, stop=read.stop, read=read, reason="new messages"))
    while (
        added and segments and added[0].key not in pinned and _should_join(segments[-1], added[0])
    ):
        last = segments.pop()
        carry, stamp = last.carry + added[0].carry, added[0].stamp or last.stamp
        added[0] = replace(added[0], start=last.start, carry=carry, stamp=stamp)
    return segments + added


def _should_join(last: TopicSegment, new: TopicSegment) -> bool:
    size = sum(data_file.size for data_file in last.carry)
    if not last.is_unchanged or size >= LARGE_BYTES:
        return False
    return size < SMALL_BYTES or last.rows <= 2 * new.rows
