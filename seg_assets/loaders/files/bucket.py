"""The plan for one segment of a table of files: which rows it keeps, and which files it reads."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from seg_assets.core.files import FileRecord
from seg_assets.core.plan import Segment
from seg_assets.lake.records import DataFile
from seg_assets.sources.files.pieces import Piece


@dataclass(frozen=True)
class Carry:
    """Rows in the lake that go into a segment without being read again."""

    data_file: DataFile
    names: tuple[str, ...] | None = None
    """The source files whose rows are meant, or None for all."""


@dataclass(frozen=True)
class Bucket:
    """A segment, with the pieces of files to read for it and the rows to carry into it."""

    segment: Segment
    files: tuple[FileRecord, ...]
    """The records of its source files, before any piece is read."""
    pieces: tuple[Piece, ...] = ()
    carry: tuple[Carry, ...] = ()
    reason: str = "unchanged"
    as_read: str | None = None
    """Set if `primary_key` has removed rows from a segment whose other rows it carries."""

    @property
    def key(self) -> str:
        return self.segment.key

    @property
    def unchanged_data_file(self) -> DataFile | None:
        """Its published data file, if no rows are added or removed."""
        whole = len(self.carry) == 1 and self.carry[0].names is None
        return self.carry[0].data_file if whole and not self.pieces else None


class BucketPlanner(Protocol):
    """Cuts a table's files into segments."""

    def buckets(self, failed: Mapping[str, str]) -> list[Bucket]:
        """All the table's segments, given the files that turned out not to be readable."""
