"""A segment of a table of files: what it keeps of the lake, and what it reads."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from seg_assets.core.files import FileRecord
from seg_assets.core.plan import Segment
from seg_assets.lake.records import DataFile
from seg_assets.sources.files.pieces import Piece


@dataclass(frozen=True)
class Carry:
    """Rows that are in the lake already."""

    data_file: DataFile
    names: tuple[str, ...] | None = None
    """Of these files only."""


@dataclass(frozen=True)
class Bucket:
    segment: Segment
    files: tuple[FileRecord, ...]
    """As they stand before any piece is read."""
    pieces: tuple[Piece, ...] = ()
    carry: tuple[Carry, ...] = ()
    reason: str = "unchanged"
    thinned: str | None = None
    """Set if rows that it carries have lost others to a `primary_key`."""

    @property
    def key(self) -> str:
        return self.segment.key

    @property
    def as_it_is(self) -> DataFile | None:
        """Its part, if nothing comes and nothing goes."""
        whole = len(self.carry) == 1 and self.carry[0].names is None
        return self.carry[0].data_file if whole and not self.pieces else None


class BucketPlanner(Protocol):
    def buckets(self, failed: Mapping[str, str]) -> list[Bucket]:
        """All the table's segments, given the files that turned out not to be readable."""
