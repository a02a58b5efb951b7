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
    """A segment, and what it takes to have it."""

    generation: int
    """How often the table has gone on with another topic."""
    partition: int
    start: int
    stop: int
    carry: tuple[DataFile, ...] = ()
    read: range = range(0)
    reason: str = UNCHANGED
    overlaps: bool = False
    at_least: int = 0
    """The rows of a file that is lost."""
    witness: str | None = None

    @property
    def key(self) -> str:
        prefix = f"topic{self.generation + 1}-" if self.generation else ""
        return f"{prefix}p{self.partition:03}-{self.start:012}"

    @property
    def segment(self) -> Segment:
        log = self.generation, self.partition
        return Segment(self.key, KeyRange((*log, self.start), (*log, self.stop)))

    @property
    def is_done(self) -> bool:
        return self.reason == UNCHANGED

    @property
    def rows(self) -> int:
        """At most, since not every offset is a message."""
        held = sum(data_file.rows for data_file in self.carry)
        return max(held, len(self.read)) if self.overlaps else held + len(self.read)


def span_of(record: SegmentRecord) -> TopicSegment:
    piece = cast(KeyRange, record.segment.slice)
    (generation, partition, start), (*_, stop) = cast(
        tuple[tuple[int, ...], ...], (piece.start, piece.stop)
    )
    return TopicSegment(
        generation, partition, start, stop, (record.data_file,), witness=record.stamp
    )


def extended(
    held: Sequence[TopicSegment], new: TopicSegment, pinned: Collection[str]
) -> list[TopicSegment]:
    """A partition's segments once it has the `new` offsets. The `pinned` keys stay."""
    spans, added = list(held), []
    for start in range(new.start, new.stop, MOST_OFFSETS):
        read = range(start, min(start + MOST_OFFSETS, new.stop))
        added.append(replace(new, start=start, stop=read.stop, read=read, reason="new messages"))
    while added and spans and added[0].key not in pinned and _joins(spans[-1], added[0]):
        last = spans.pop()
        carry, witness = last.carry + added[0].carry, added[0].witness or last.witness
        added[0] = replace(added[0], start=last.start, carry=carry, witness=witness)
    return spans + added


def _joins(last: TopicSegment, new: TopicSegment) -> bool:
    size = sum(data_file.size for data_file in last.carry)
    if not last.is_done or size >= LARGE_BYTES:
        return False
    return size < SMALL_BYTES or last.rows <= 2 * new.rows
