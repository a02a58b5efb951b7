"""Find the columns of each input that a query's result depends on.

DuckDB is asked for its plan of the query on empty tables, whose columns have names that nothing
else has. A column that the plan does not scan cannot change the result. So `*`, `COLUMNS`, whole
rows and natural joins mean here what they mean when the query runs.
"""

import re
from collections.abc import Mapping, Sequence
from contextlib import closing

import duckdb

from seg_assets.query_analysis.granules import TRUNC_MACRO, uses_trunc_on_dates
from seg_assets.query_analysis.query import TransformQuery
from seg_assets.sql.dialect import DUCKDB

Columns = tuple[tuple[str, str], ...]
"""Names and SQL types."""

_MARKER = "seg_assets_column_{}_{}_"
# Any other optimizer might drop a column for the reason that its table is empty.
_OPTIMIZERS = ("unused_columns", "cte_inlining")


def used_columns(query: TransformQuery, inputs: Mapping[str, Columns]) -> dict[str, Columns]:
    """The columns of each input that the query may read. In doubt, a column is among them."""
    try:
        with closing(duckdb.connect(config={"autoinstall_known_extensions": False})) as connection:
            unscanned = _unscanned(connection, query.sql, inputs)
    except duckdb.Error:  # as for a PIVOT, whose plan depends on the rows
        unscanned = set()
    return {
        table: tuple(column for column in columns if (table, column[0]) not in unscanned)
        for table, columns in inputs.items()
    }


def _unscanned(
    connection: duckdb.DuckDBPyConnection, sql: str, inputs: Mapping[str, Columns]
) -> set[tuple[str, str]]:
    """The (table, column) pairs that are in a plan that reads everything, and not in this SQL's."""
    if re.search(r"\bpivot", sql, re.IGNORECASE):
        return set()
    optimizers = connection.execute("SELECT name FROM duckdb_optimizers()").fetchall()
    disabled = ",".join(name for (name,) in optimizers if name not in _OPTIMIZERS)
    connection.execute(f"SET disabled_optimizers = {DUCKDB.text(disabled)}")
    connection.execute("SET python_enable_replacements = false")
    if uses_trunc_on_dates(sql):
        connection.execute(TRUNC_MACRO)
    columns_by_marker: dict[str, tuple[str, str]] = {}
    for number, (table, columns) in enumerate(inputs.items()):
        markers = [_MARKER.format(number, position) for position in range(len(columns))]
        _create_stand_in(connection, table, columns, markers)
        visible = _plan(connection, f"FROM {DUCKDB.quote(table)}")
        columns_by_marker |= {
            marker: (table, name)
            for marker, (name, _) in zip(markers, columns, strict=True)
            if marker in visible
        }
    plan = _plan(connection, sql)
    return {column for marker, column in columns_by_marker.items() if marker not in plan}


def _create_stand_in(
    connection: duckdb.DuckDBPyConnection, table: str, columns: Columns, markers: Sequence[str]
) -> None:
    """Create a view with an input's name and columns, of an empty table with these markers."""
    empty = DUCKDB.quote(f"{table} with no rows")
    types = (f"{marker} {kind}" for marker, (_, kind) in zip(markers, columns, strict=True))
    names = ", ".join(DUCKDB.quote(name) for name, _ in columns)
    connection.execute(f"CREATE TABLE {empty} ({', '.join(types)})")
    connection.execute(f"CREATE TEMP VIEW {DUCKDB.quote(table)} ({names}) AS FROM {empty}")


def _plan(connection: duckdb.DuckDBPyConnection, sql: str) -> str:
    """A query's plan as JSON which, unlike the drawn plan, shortens no name and no list."""
    return str(connection.execute(f"EXPLAIN (FORMAT json) {sql}").fetchall())
