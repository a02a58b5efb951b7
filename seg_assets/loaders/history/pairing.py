"""Pair the rows of a history's current segments with equal rows of a new version of the table.

Rows are compared by their hashes, first within each segment, and then those that are left over
across all segments. Equal rows pair off one to one, so a repeated or NULL key needs no special
case. The hashes are compared one range at a time, so memory does not grow with their number.
"""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from enum import IntEnum
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from seg_assets.lake.digest import row_hashes
from seg_assets.loaders.history.columns import VALID_FROM, VALID_TO
from seg_assets.loaders.history.spill import Records, SpilledGroups
from seg_assets.sql.types import INSTANT

_GROUP_ROWS = 2**18


class Side(IntEnum):
    """Whether a row is in the history or in the table. Sides sum to what a segment gains."""

    OLD = -1
    NEW = 1


# `row` counts through both sides of all segments, in the order in which they were added.
_HASHED = np.dtype(
    [("hash", "u8"), ("row", "i8"), ("valid_from", "i8"), ("segment", "i4"), ("side", "i1")]
)
# A row that leaves its segment or enters it. If it has moved, another segment has it instead.
_UNPAIRED = np.dtype([("row", "i8"), ("valid_from", "i8"), ("has_moved", "?")])


class Pairing:
    """Finds the rows that each segment loses and gains, and which of them have only moved.

    Add each segment, call `finish`, and then read the segments again in the same order.
    """

    def __init__(self, rows: int) -> None:
        """`rows` is the number of rows that will be added, on both sides."""
        self._groups = groups = rows // _GROUP_ROWS + 1
        self._hashed = SpilledGroups(
            _HASHED, groups, lambda records: (records["hash"] >> 32).astype(np.int64) % groups
        )
        self._unpaired = SpilledGroups(
            _UNPAIRED, groups, lambda records: records["row"] // _GROUP_ROWS
        )
        self._added = 0
        self._first_rows: dict[tuple[int, Side], int] = {}
        self._differing: set[tuple[int, Side]] = set()
        self._last_group = (-1, np.empty(0, _UNPAIRED))
        self.closed_rows = 0
        """How many of the history's rows no segment of the table has any more."""
        self.new_rows = 0
        """How many of the table's rows no segment of the history has."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._hashed.close()
        self._unpaired.close()

    def add(self, segment: int, old: Iterable[pa.Table], new: Iterable[pa.Table]) -> None:
        """Add a segment's rows in the history, and its rows in the table."""
        self._add(segment, Side.OLD, old)
        self._add(segment, Side.NEW, new)

    def finish(self, check_stopped: Callable[[], None]) -> None:
        for group in range(self._groups):
            check_stopped()
            records = self._hashed.group(group)
            # Being stable, it leaves equal rows in the order of their segments and sides.
            lost, gained = _surplus(records.take(records["hash"].argsort(kind="stable")))
            for side, rows in ((Side.OLD, lost), (Side.NEW, gained)):
                self._differing.update((n, side) for n in np.unique(rows["segment"]).tolist())
            ending, beginning = _pair_across_segments(lost, gained)
            self.closed_rows += int(np.count_nonzero(~ending["has_moved"]))
            self.new_rows += int(np.count_nonzero(~beginning["has_moved"]))
            self._unpaired.add(np.concatenate([ending, beginning]))

    def differs(self, segment: int, side: Side) -> bool:
        """Whether this side of a segment has a row that its other side lacks."""
        return (segment, side) in self._differing

    def split_old(
        self, segment: int, tables: Iterable[pa.Table]
    ) -> Iterator[tuple[pa.Table, pa.Table]]:
        """A segment's old rows, as those that stay in it and those that are to be closed."""
        for rows, positions, unpaired in self._with_unpaired(segment, Side.OLD, tables):
            stays = np.ones(len(rows), bool)
            stays[positions] = False
            yield rows.filter(stays), rows.take(positions[~unpaired["has_moved"]])

    def gained(
        self, segment: int, tables: Iterable[pa.Table], now: datetime
    ) -> Iterator[tuple[pa.Table, pa.Array]]:
        """The new rows that a segment gains, and since when each is valid."""
        microseconds = pa.scalar(now, INSTANT).value
        for rows, positions, unpaired in self._with_unpaired(segment, Side.NEW, tables):
            since = np.where(unpaired["has_moved"], unpaired["valid_from"], microseconds)
            yield rows.take(positions), pa.array(since, INSTANT)

    def _add(self, segment: int, side: Side, tables: Iterable[pa.Table]) -> None:
        self._first_rows[segment, side] = self._added
        for rows in tables:
            records = np.zeros(len(rows), _HASHED)
            if side is Side.OLD:
                records["valid_from"] = rows[VALID_FROM].cast(pa.int64()).to_numpy()
                rows = rows.drop_columns([VALID_FROM, VALID_TO])
            records["hash"] = row_hashes(rows)
            records["row"] = np.arange(self._added, self._added + len(rows))
            records["segment"], records["side"] = segment, side
            self._added += len(rows)
            self._hashed.add(records)

    def _with_unpaired(
        self, segment: int, side: Side, tables: Iterable[pa.Table]
    ) -> Iterator[tuple[pa.Table, NDArray[np.int64], Records]]:
        """Each chunk of a side's rows, with the positions and the records of its unpaired ones."""
        start = self._first_rows[segment, side]
        for rows in tables:
            stop, pieces = start + len(rows), [np.empty(0, _UNPAIRED)]
            for group in range(start // _GROUP_ROWS, (stop - 1) // _GROUP_ROWS + 1):
                records = self._unpaired_in(group)
                first, last = records["row"].searchsorted([start, stop])
                pieces.append(records[first:last])
            unpaired = np.concatenate(pieces)
            yield rows, unpaired["row"] - start, unpaired
            start = stop

    def _unpaired_in(self, group: int) -> Records:
        if self._last_group[0] != group:
            records = self._unpaired.group(group)
            self._last_group = (group, records.take(records["row"].argsort()))
        return self._last_group[1]


def _surplus(records: Records) -> tuple[Records, Records]:
    """Of sorted records, the old rows that their segment loses and the new ones that it gains."""
    sides = records["side"]
    starts_copies = _starts(records["hash"]) | _starts(records["segment"])
    copies = starts_copies.cumsum() - 1
    surplus = np.bincount(copies, sides).astype(np.int64)[copies]
    is_extra = _ranks(starts_copies | _starts(sides)) < surplus * sides
    return records[is_extra & (sides == Side.OLD)], records[is_extra & (sides == Side.NEW)]


def _pair_across_segments(lost: Records, gained: Records) -> tuple[Records, Records]:
    """Mark the equal rows of two sides that are sorted by hash as moved, one to one."""
    ending, beginning = np.zeros(len(lost), _UNPAIRED), np.zeros(len(gained), _UNPAIRED)
    ending["row"], beginning["row"] = lost["row"], gained["row"]
    old, new = lost["hash"], gained["hash"]
    partners = old.searchsorted(new) + _ranks(_starts(new))
    has_moved = partners < old.searchsorted(new, "right")
    beginning["has_moved"] = has_moved
    beginning["valid_from"][has_moved] = lost["valid_from"][partners[has_moved]]
    ending["has_moved"][partners[has_moved]] = True
    return ending, beginning


def _starts(values: NDArray[np.generic]) -> NDArray[np.bool_]:
    """Whether each value starts a run of equal ones."""
    starts = np.ones(len(values), bool)
    starts[1:] = values[1:] != values[:-1]
    return starts


def _ranks(starts: NDArray[np.bool_]) -> NDArray[np.int64]:
    """Each element's position within its run, from 0."""
    positions = np.arange(len(starts))
    return positions - np.maximum.accumulate(np.where(starts, positions, 0))
