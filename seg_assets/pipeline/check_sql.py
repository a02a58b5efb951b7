"""Turn a check into SQL on a table's columns, or say what is wrong with it.

A check's own SQL is one expression with no subquery, so it can name no file and no other table.
Nothing here reads a row.
"""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

import duckdb

from seg_assets.config.checks import Check
from seg_assets.core.errors import ConfigError, match_name
from seg_assets.lake.records import Columns
from seg_assets.query_analysis.empty_database import empty_database_cursor
from seg_assets.query_analysis.functions import calls_in
from seg_assets.sql.dialect import DUCKDB
from seg_assets.sql.duckdb_queries import nodes_in, syntax_tree

_OWN_TABLE_ONLY = "a check reads only its own table. To compare tables, check a transform of them."
_REFUSED = {
    "SUBQUERY": f"it has a subquery, but {_OWN_TABLE_ONLY}",
    "WINDOW": "it has a window function. Compute that in a transform, and check the transform.",
    "STAR": "it has `*` or COLUMNS. Name each column.",
    "POSITIONAL_REFERENCE": "it picks a column by position. Name the column.",
    "PARAMETER": "it has a placeholder. Write the value itself.",
}
_OPENS_FILES = "json_serialize_plan"  # it binds a query that is given as text


@dataclass(frozen=True)
class BoundCheck:
    """A check that fits a table's columns."""

    columns: tuple[str, ...]
    """Those that it names, as the table spells them."""
    condition: str = ""
    """What is to hold of each row, or of the table. `unique` has none."""
    is_volatile: bool = False
    """Its result may change though the rows do not, as with `current_date`."""


@contextmanager
def blaming_check(name: str) -> Iterator[None]:
    """Report a mistake at this check's line."""
    try:
        yield
    except ConfigError as error:
        raise ConfigError(f"check {name} does not work: {error}", f"checks.{name}") from None


def find_mistakes(checks: Mapping[str, Check], table: str, columns: Columns | None) -> None:
    """Raise for the first check that could not run. With no columns, only its syntax counts."""
    for name, check in checks.items():
        with blaming_check(name):
            if columns is not None:
                bind(check, table, columns)
            elif check.sql:
                _names_in(check.sql)


def bind(check: Check, table: str, columns: Columns) -> BoundCheck:
    names = [name for name, _ in columns]
    if check.columns:
        named = tuple(dict.fromkeys(match_name(name, names, "column") for name in check.columns))
        return BoundCheck(named, "" if check.unique else none_is_null(named))
    used, condition = _names_in(check.sql), f"({check.sql}\n)"
    nulls = ", ".join(f"NULL::{kind} AS {DUCKDB.quote(name)}" for name, kind in columns)
    rows = f"(SELECT {nulls}) AS {DUCKDB.quote(table)}"
    # WHERE refuses an aggregate, and HAVING a column outside one.
    clause = "WHERE" if check.rows else "HAVING"
    try:
        with closing(empty_database_cursor()) as connection:
            connection.sql(f"SELECT 1 FROM {rows} {clause} {condition}")
            [kind] = connection.sql(f"SELECT {condition} FROM {rows}").types
    except duckdb.Error as error:
        raise ConfigError(_explained(error)) from None
    if str(kind) != "BOOLEAN":
        raise ConfigError(f"it gives {kind}, and not true or false. Compare it with something.")
    is_volatile = any(role == "volatile" for _, role in calls_in(check.sql))
    return BoundCheck(tuple(n for n in names if n.casefold() in used), condition, is_volatile)


def none_is_null(columns: tuple[str, ...]) -> str:
    return f"({' AND '.join(f'{DUCKDB.quote(name)} IS NOT NULL' for name in columns)})"


def _names_in(sql: str) -> set[str]:
    """The names that an expression refers to, case folded. Refuses any other SQL."""
    # Only an expression parses both with brackets around it and without.
    bare, bracketed = _parsed(f"SELECT {sql}\n"), _parsed(f"SELECT ({sql}\n)")
    nodes = list(nodes_in(bracketed))
    for node in nodes:
        if cause := _REFUSED.get(node.get("class", "")):
            raise ConfigError(cause)
        if node.get("function_name") == _OPENS_FILES:
            raise ConfigError(f"it calls {_OPENS_FILES}, but {_OWN_TABLE_ONLY}")
    if bare["error"] or bracketed["error"] or len(bare["statements"][0]["node"]["select_list"]) > 1:
        cause = bare.get("error_message") or bracketed.get("error_message") or "it is a list"
        raise ConfigError(f"{cause}. Write one SQL expression, such as `amount >= 0`.")
    return {name.casefold() for node in nodes for name in node.get("column_names", ())}


def _parsed(sql: str) -> Any:
    try:
        with closing(empty_database_cursor()) as connection:
            return syntax_tree(connection, sql)
    except RecursionError:
        raise ConfigError("it is nested too deeply. Split it into several checks.") from None


def _explained(error: duckdb.Error) -> str:
    """DuckDB's message, without its quotation of our own query."""
    cause = " ".join(str(error).partition("\nLINE ")[0].split()).rstrip(".!")
    if "cannot contain aggregates" in cause:
        return "`rows` is a condition on one row. For an aggregate, use `table`."
    if "must appear in the GROUP BY" in cause:
        return "`table` names a column outside an aggregate. Use one such as min(), or use `rows`."
    return f"{cause}. Write DuckDB's SQL, on the published columns."
