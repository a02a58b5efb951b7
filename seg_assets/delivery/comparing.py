"""Find, in the lake, the rows by which two sets of segments differ."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from seg_assets.destinations.columns import unused_prefix
from seg_assets.destinations.row_filters import RowFilter, condition
from seg_assets.lake import duck
from seg_assets.lake.records import Columns, SegmentRecord
from seg_assets.lake.rewriting import Rewriter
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
    added: int

    def keys(self, names: Sequence[str]) -> list[str]:
        """The two of these columns that best tell the removed rows apart, and have no NULL."""
        distinct_counts = (
            f"if(count({c}) = count(*), approx_count_distinct({c}), 0)"
            for c in map(DUCKDB.quote, names)
        )
        [counts] = (
            self.rewriter.rows(f"SELECT {', '.join(distinct_counts)} FROM removed")
            if names
            else [()]
        )
        best = sorted(zip(counts, names, strict=True), key=lambda pair: -pair[0])
        return [name for count, name in best[:_KEYS] if count]

    def with_values(self, names: Sequence[str]) -> list[str]:
        """Those of these columns that are not NULL in every removed row."""
        counts = ", ".join(["0", *(f"count({DUCKDB.quote(name)})" for name in names)])
        [(_, *value_counts)] = self.rewriter.rows(f"SELECT {counts} FROM removed")
        return [name for name, count in zip(names, value_counts, strict=True) if count]

    def has_nulls(self, names: Sequence[str]) -> bool:
        """Whether a removed row is NULL in any of these columns."""
        condition = " OR ".join(f"{DUCKDB.quote(name)} IS NULL" for name in names)
        return bool(self.rewriter.rows(f"SELECT 1 FROM removed WHERE {condition} LIMIT 1"))

    def tables(self, which: str) -> Iterator[pa.Table]:
        """The rows of one side, which is `removed` or `added`."""
        return _tables(self.rewriter, f"FROM {which}", self.columns)


def compare(
    rewriter: Rewriter,
    old: Sequence[SegmentRecord],
    new: Sequence[SegmentRecord],
    columns: Columns,
    excluded: RowFilter,
) -> Difference:
    """Compare the old segments with the new ones, leaving out the rows that `excluded` selects.

    If a row loses an exact duplicate, all its copies are removed, and those that stay are added
    again.
    """
    names, sides = _column_list(columns), []
    prefix = unused_prefix(name for name, _ in columns)
    old_types = dict(columns) | dict(
        column for record in old for column in record.data_file.columns
    )
    cast = ", ".join(f"TRY_CAST({DUCKDB.quote(n)} AS {t}) {DUCKDB.quote(n)}" for n, t in columns)
    for view, is_old, records in (("earlier", 1, old), ("later", 0, new)):
        side_columns = tuple((name, old_types[name]) for name, _ in columns) if is_old else columns
        _create_view(rewriter, view, side_columns, records)
        sides.append(
            f"SELECT *, {is_old} AS {prefix}old FROM (SELECT {cast} FROM {view}) "
            f"WHERE {_flag(excluded)} = 0"
        )
    old_count, new_count = f"sum({prefix}old)::bigint", f"sum(1 - {prefix}old)::bigint"
    rewriter.rows(
        f"CREATE OR REPLACE TEMP TABLE balance AS SELECT {names}, "
        f"if({new_count} < {old_count}, {old_count}, 0) AS {prefix}removed, "
        f"if({new_count} < {old_count}, {new_count}, {new_count} - {old_count}) AS {prefix}added "
        f"FROM ({' UNION ALL '.join(sides)}) GROUP BY {names} HAVING {new_count} <> {old_count}"
    )
    counts = []
    for view in ("removed", "added"):
        rewriter.rows(
            f"CREATE OR REPLACE TEMP VIEW {view} AS SELECT {names} FROM "
            f"(SELECT *, unnest(range({prefix}{view})) AS {prefix}copy FROM balance)"
        )
        counts.append(rewriter.rows(f"SELECT count(*) FROM {view}")[0][0])
    return Difference(
        rewriter, columns, [n for n, kind in columns if old_types[n] == kind], *counts
    )


def rows_within(
    rewriter: Rewriter, records: Sequence[SegmentRecord], columns: Columns, row_filter: RowFilter
) -> Iterator[pa.Table]:
    """The rows of these segments that the filter selects."""
    _create_view(rewriter, "later", columns, records)
    sql = f"SELECT {_column_list(columns)} FROM later WHERE {_flag(row_filter)} = 1"
    return _tables(rewriter, sql, columns)


def _create_view(
    rewriter: Rewriter, view: str, columns: Columns, records: Sequence[SegmentRecord]
) -> None:
    """Make a view of these segments.

    Unlike `Rewriter.show`, it adds no column whose name could collide with a user's.
    """
    paths = filter(None, (record.data_file.path for record in records))
    duck.attach(rewriter.connection, view, rewriter.table, schema_of(columns), paths)


def _tables(rewriter: Rewriter, sql: str, columns: Columns) -> Iterator[pa.Table]:
    schema = schema_of(columns)
    for batch in rewriter.connection.sql(sql).to_arrow_reader(_BATCH_ROWS):
        yield conform(pa.Table.from_batches([batch]), schema)


def _column_list(columns: Columns) -> str:
    return ", ".join(DUCKDB.quote(name) for name, _ in columns)


def _flag(row_filter: RowFilter) -> str:
    return flag(condition(row_filter, DUCKDB, lambda key: DUCKDB.quote(key.name)))
