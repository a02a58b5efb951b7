"""The rows that a target has to lose and gain, from the lake's comparison of two versions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import pyarrow as pa

from seg_assets.destinations.row_filters import RowFilter, condition
from seg_assets.lake.changes import change_column, changed_rows
from seg_assets.lake.hash_comparison import retyped_columns
from seg_assets.lake.records import Columns, DataFile, Manifest, SegmentRecord
from seg_assets.lake.rewriting import Rewriter
from seg_assets.lake.row_difference import all_rows
from seg_assets.lake.table import schema_of
from seg_assets.sql.convert import conform
from seg_assets.sql.dialect import DUCKDB
from seg_assets.sql.predicates import flag

_BATCH_ROWS = 32_768
_KEYS = 2


@dataclass(frozen=True)
class Difference:
    """The rows that were removed and added between two sets of segments.

    They can be read until the rewriter makes its next comparison.
    """

    rewriter: Rewriter
    columns: Columns
    unchanged: Sequence[str]
    """The columns that have the same type on both sides."""
    removed: int
    """How many rows of the target are equal to one of the `lost_rows`."""
    added: int
    added_query: str = "FROM gained"

    def lost_rows(self) -> Iterator[pa.Table]:
        return _tables(self.rewriter, "FROM lost", self.columns)

    def added_rows(self) -> Iterator[pa.Table]:
        return _tables(self.rewriter, self.added_query, self.columns)

    def with_duplicates(self, current: Sequence[SegmentRecord]) -> Self:
        """This difference, with the duplicates of lost rows that stay in the `current` segments.

        No statement can tell them from the rows that go, so they are removed too and added again.
        """
        names = (DUCKDB.quote(name) for name, _ in self.columns)
        is_lost = " AND ".join(f"kept.{name} IS NOT DISTINCT FROM lost.{name}" for name in names)
        self.rewriter.rows(
            "CREATE OR REPLACE TEMP TABLE duplicates AS "
            f"FROM ({_rows_of(self.rewriter, current, self.columns)}) AS kept "
            f"SEMI JOIN lost ON {is_lost}"
        )
        # A gained row is among them if only the sign of a zero has changed.
        query = f"FROM duplicates UNION ALL FROM gained AS kept ANTI JOIN lost ON {is_lost}"
        added = _count(self.rewriter, query)
        removed = self.removed + added - self.added
        return replace(self, removed=removed, added=added, added_query=query)

    def keys(self, names: Sequence[str]) -> list[str]:
        """The two of these columns that best tell the removed rows apart, and have no NULL."""
        distinct_counts = (
            f"if(count({c}) = count(*), approx_count_distinct({c}), 0)"
            for c in map(DUCKDB.quote, names)
        )
        [counts] = (
            self.rewriter.rows(f"SELECT {', '.join(distinct_counts)} FROM lost") if names else [()]
        )
        best = sorted(zip(counts, names, strict=True), key=lambda pair: -pair[0])
        return [name for count, name in best[:_KEYS] if count]

    def with_values(self, names: Sequence[str]) -> list[str]:
        """Those of these columns that are not NULL in every removed row."""
        counts = ", ".join(["0", *(f"count({DUCKDB.quote(name)})" for name in names)])
        [(_, *value_counts)] = self.rewriter.rows(f"SELECT {counts} FROM lost")
        return [name for name, count in zip(names, value_counts, strict=True) if count]

    def has_nulls(self, names: Sequence[str]) -> bool:
        """Whether a removed row is NULL in any of these columns."""
        condition = " OR ".join(f"{DUCKDB.quote(name)} IS NULL" for name in names)
        return bool(self.rewriter.rows(f"SELECT 1 FROM lost WHERE {condition} LIMIT 1"))


def compare(
    rewriter: Rewriter,
    manifest: Manifest,
    old: Sequence[SegmentRecord],
    new: Sequence[SegmentRecord],
    excluded: RowFilter,
) -> Difference:
    """Compare old segments with new ones of this manifest, except the rows in `excluded`."""
    columns = manifest.columns
    before, after = (replace(manifest, records=tuple(records)) for records in (old, new))
    rows = changed_rows(rewriter.connection, rewriter.table, before, after, key=()).sql_query()
    change = DUCKDB.quote(change_column(columns))
    for view, kind in (("lost", "delete"), ("gained", "insert")):
        rewriter.rows(
            f"CREATE OR REPLACE TEMP VIEW {view} AS SELECT * EXCLUDE ({change}) FROM ({rows}) "
            f"WHERE {change} = '{kind}' AND {flag(_condition(excluded))} = 0"
        )
    retyped = retyped_columns([record.data_file for record in old], columns)
    unchanged = [name for name, _ in columns if name not in retyped]
    removed, added = _count(rewriter, "FROM lost"), _count(rewriter, "FROM gained")
    return Difference(rewriter, columns, unchanged, removed, added)


def rows_within(
    rewriter: Rewriter, records: Sequence[SegmentRecord], columns: Columns, row_filter: RowFilter
) -> Iterator[pa.Table]:
    """The rows of these segments that the filter selects."""
    return _tables(rewriter, _within(rewriter, records, columns, row_filter), columns)


def summary_within(
    rewriter: Rewriter,
    records: Sequence[SegmentRecord],
    columns: Columns,
    row_filter: RowFilter,
    compared: Columns,
) -> DataFile:
    """The number of those rows, and their digest in the `compared` columns. Writes no file."""
    names = ", ".join(DUCKDB.quote(name) for name, _ in compared)
    sql = f"SELECT {names} {_within(rewriter, records, columns, row_filter)}"
    return rewriter.write(sql, compared, keep=False)[0]


def _within(
    rewriter: Rewriter, records: Sequence[SegmentRecord], columns: Columns, row_filter: RowFilter
) -> str:
    return f"FROM ({_rows_of(rewriter, records, columns)}) WHERE {_condition(row_filter)}"


def _rows_of(rewriter: Rewriter, records: Sequence[SegmentRecord], columns: Columns) -> str:
    files = [record.data_file for record in records if record.data_file.rows]
    return all_rows(rewriter.connection, rewriter.table, files, columns)


def _count(rewriter: Rewriter, query: str) -> int:
    return int(rewriter.rows(f"SELECT count(*) FROM ({query})")[0][0])


def _tables(rewriter: Rewriter, sql: str, columns: Columns) -> Iterator[pa.Table]:
    schema = schema_of(columns)
    for batch in rewriter.connection.sql(sql).to_arrow_reader(_BATCH_ROWS):
        yield conform(pa.Table.from_batches([batch]), schema)


def _condition(row_filter: RowFilter) -> str:
    return condition(row_filter, DUCKDB, lambda key: DUCKDB.quote(key.name))
