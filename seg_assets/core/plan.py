"""A table cut into segments, as plain data."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Literal

from seg_assets.core.date_format import DateFormat
from seg_assets.core.errors import ConfigError
from seg_assets.core.slices import RowRange, Slice
from seg_assets.core.stored import stored_as

MAX_SEGMENTS = 100_000

KeyKind = Literal[
    "integer",
    "decimal",
    "float",
    "date",
    "timestamp",  # wall-clock time
    "instant",  # time with a zone
    "text",
    "boolean",
    "binary",
    "composite",  # several columns, compared in order
    "position",  # a row's place in its table's pages: page * ROWS_PER_PAGE + row
]
TIME_KINDS = ("date", "timestamp", "instant")
NUMBER_KINDS = ("integer", "decimal", "float")
ROWS_PER_PAGE = 2**16


@stored_as("Key", "name sql kind indexed stored_as null_values on_partner single")
@dataclass(frozen=True)
class Key:
    """The split key: the column or expression that a table is cut on."""

    name: str
    sql: tuple[str, ...]
    kind: KeyKind
    indexed: bool = False
    stored_as: DateFormat | None = None
    null_values: tuple[str, ...] = ()
    on_partner: bool = False
    single: bool = False
    """Whether it is a 32-bit float, which equals no literal such as 0.1."""

    @property
    def identity(self) -> str:
        """The key's name and kind. An earlier cut's slices are valid only while these stay."""
        return f"{self.name} {self.kind}"


@dataclass(frozen=True, slots=True)
class Segment:
    """A part of a table that is read and stored as a whole: its name, and which rows it holds."""

    key: str
    slice: Slice
    closes_at: datetime | None = None
    """When a date window ends."""


@dataclass(frozen=True)
class Cut:
    """A table's segments, in order. A row belongs to the first one that matches it.

    Ranges are adjacent and ascending. `leftover` is the rows that are counted and not loaded.
    """

    segments: tuple[Segment, ...]
    key: Key | None = None
    leftover: Slice | None = None
    leftover_fails: bool = False
    segments_per_task: int = 1

    @cached_property
    def slices(self) -> tuple[Slice, ...]:
        """Each segment's slice, then the leftover. Sources know a slice by its index here."""
        slices = tuple(segment.slice for segment in self.segments)
        return slices if self.leftover is None else (*slices, self.leftover)

    @property
    def by_position(self) -> bool:
        """Whether the segments fit together only if they come from one scan."""
        return any(isinstance(segment.slice, RowRange) for segment in self.segments[:1])

    def check_leftover(self, rows: int) -> None:
        if rows and self.leftover_fails:
            raise ConfigError(
                f"no segment matches {rows:,} of the rows, and NULLs match no comparison. "
                "Cover them, or set `rest: load` or `rest: skip`.",
                "segmentation",
            )


def check_count(segments: int, way_out: str, setting: str) -> None:
    """Refuse a plan that is too large, before it is built."""
    if segments > MAX_SEGMENTS:
        raise ConfigError(
            f"this would make {segments:,} segments, and the limit is {MAX_SEGMENTS:,}. {way_out}",
            f"segmentation.{setting}",
        )


def check_buckets(items: int, chunksize: int) -> None:
    """Refuse a `chunksize` that would put this many items in too many segments."""
    enough = -(-items // MAX_SEGMENTS)
    check_count(-(-items // chunksize), f"Set `chunksize` to {enough} or more.", "chunksize")
