"""Pair the rows of a history's current segments with equal rows of a new version of the table.

Rows are compared by their hashes, first within each segment, and then those that are left over
across all segments. Equal rows pair off one to one, so a repeated or NULL key needs no special
case. DuckDB holds the hashes, and spills them to disk.
"""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from enum import IntEnum
from zoneinfo import ZoneInfo

import duckdb
import numpy as np
import pyarrow as pa

from seg_assets.core.errors import LoadError
from seg_assets.lake import duck
from seg_assets.lake.digest import row_hashes
from seg_assets.loaders.history.columns import VALID_FROM, VALID_TO
from seg_assets.sql.types import INSTANT

_MEMORY_LIMIT = "192MB"
_HASHES_HELD = 250_000
"""Small segments are gathered until they have this many rows, so that one query pairs them."""


class Side(IntEnum):
    """Where a row is: in the history, in the table, or in neither since a patch removed it."""

    OLD = -1
    REMOVED = 0
    NEW = 1


_COLUMNS = "segment integer, side tinyint, position bigint, hash ubigint, valid_from timestamptz"

# Where a segment has too many of some equal rows, the latest leave.
_PAIR_WITHIN_SEGMENTS = f"""
INSERT INTO unpaired
SELECT segment, side, position, hash, valid_from
FROM hashes JOIN (
    SELECT segment, hash, sum(weight)::bigint AS surplus
    FROM hashes WHERE weight <> 0 GROUP BY ALL HAVING surplus <> 0
) USING (segment, hash)
WHERE side = sign(surplus)
QUALIFY row_number() OVER (PARTITION BY segment, hash ORDER BY valid_from DESC) <= abs(surplus);
CREATE OR REPLACE TABLE hashes ({_COLUMNS}, weight tinyint)
"""

_PAIR_ACROSS_SEGMENTS = """
CREATE TABLE ranked AS
SELECT *, row_number() OVER (PARTITION BY side, hash ORDER BY valid_from) AS copy FROM unpaired;
CREATE TABLE moves AS
SELECT own.segment, own.side, own.position, other.side IS NOT NULL AS has_moved, other.valid_from
FROM ranked AS own LEFT JOIN ranked AS other
    ON own.hash = other.hash AND own.copy = other.copy AND own.side = -other.side
ORDER BY own.segment, own.side, own.position
"""


class Pairing:
    """Finds the rows that each segment loses and gains, and which of them have only moved.

    Call `add` for each side of a segment and then `end_segment`, and after the last, `finish`.
    """

    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self._connection = connection
        self._held = 0
        self._differing: set[tuple[int, int]] = set()
        self.closed_rows = 0
        """How many of the history's rows no segment of the table has any more."""
        self.new_rows = 0
        """How many of the table's rows no segment of the history has."""
        connection.execute(f"CREATE TABLE hashes ({_COLUMNS}, weight tinyint)")
        connection.execute(f"CREATE TABLE unpaired ({_COLUMNS})")

    def add(self, segment: int, side: Side, tables: Iterable[pa.Table], *, weight: int) -> None:
        """Add the rows of one side. By hash, the weights sum to the rows that the segment gains."""
        start = 0
        for rows in tables:
            valid_from = pa.nulls(len(rows), INSTANT)
            if side is Side.OLD:
                valid_from, rows = rows[VALID_FROM], rows.drop_columns([VALID_FROM, VALID_TO])
            positions = np.arange(start, start := start + len(rows))
            hashed = pa.table([positions, row_hashes(rows), valid_from], ["p", "h", "v"])
            selected = f"{segment:d}, {side:d}, p, h, v, {weight:d}"
            self._connection.from_arrow(hashed).select(selected).insert_into("hashes")
            self._held += len(rows)

    def end_segment(self) -> None:
        if self._held >= _HASHES_HELD:
            self._connection.execute(_PAIR_WITHIN_SEGMENTS)
            self._held = 0

    def finish(self) -> None:
        self._connection.execute(_PAIR_WITHIN_SEGMENTS).execute(_PAIR_ACROSS_SEGMENTS)
        counts = self._connection.execute(
            "SELECT segment, side, count(*) FILTER (NOT has_moved) FROM moves GROUP BY ALL"
        ).fetchall()
        self._differing = {(segment, side) for segment, side, _ in counts}
        self.closed_rows = sum(rows for _, side, rows in counts if side == Side.OLD)
        self.new_rows = sum(rows for _, side, rows in counts if side == Side.NEW)

    def differs(self, segment: int, side: Side) -> bool:
        """Whether this side of a segment has a row that its other side lacks."""
        return (segment, side) in self._differing

    def split_old(
        self, segment: int, tables: Iterable[pa.Table]
    ) -> Iterator[tuple[pa.Table, pa.Table]]:
        """A segment's old rows, as those that stay in it and those that are to be closed."""
        for rows, moves in self._with_moves(segment, Side.OLD, tables):
            positions = moves["position"].to_numpy()
            stays = np.ones(len(rows), bool)
            stays[positions] = False
            yield rows.filter(stays), rows.take(positions[~moves["has_moved"].to_numpy()])

    def gained(
        self, segment: int, tables: Iterable[pa.Table], now: datetime
    ) -> Iterator[tuple[pa.Table, pa.ChunkedArray]]:
        """The new rows that a segment gains, and since when each is valid."""
        for rows, moves in self._with_moves(segment, Side.NEW, tables):
            yield rows.take(moves["position"]), moves["valid_from"].cast(INSTANT).fill_null(now)

    def _with_moves(
        self, segment: int, side: Side, tables: Iterable[pa.Table]
    ) -> Iterator[tuple[pa.Table, pa.Table]]:
        """Each chunk of a side's rows, with the positions in it of the rows that come or go."""
        start = 0
        for rows in tables:
            stop = start + len(rows)
            moves = self._connection.sql(
                f"SELECT position - {start:d} AS position, has_moved, valid_from FROM moves "
                f"WHERE segment = {segment:d} AND side = {side:d} "
                f"AND moves.position >= {start:d} AND moves.position < {stop:d}"
            )
            yield rows, moves.to_arrow_table()
            start = stop


@contextmanager
def open_pairing() -> Iterator[Pairing]:
    try:
        with closing(duck.connect(ZoneInfo("UTC"))) as connection:
            # The limit has to leave each thread some room.
            connection.execute(f"SET threads = 2; SET memory_limit = '{_MEMORY_LIMIT}'")
            yield Pairing(connection)
    except duckdb.Error as error:
        raise LoadError(f"cannot compare the table with its history: {error}") from None
