"""A user's condition on single rows, evaluated by a DuckDB that can reach no file.

It gives the same answer for a row wherever and whenever that is met, so a table and its history
lose the same rows. It is kept in memory only.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from copy import copy
from typing import Any, Self
from zoneinfo import ZoneInfo

import duckdb
import pyarrow as pa

from seg_assets.core.errors import ConfigError
from seg_assets.lake import duck
from seg_assets.sql.dialect import DUCKDB
from seg_assets.sql.duckdb_queries import nodes_in, refusal, syntax_tree
from seg_assets.sql.types import type_name

_EXAMPLE = """such as --where "email = 'ann@example.com'"."""


class RowCondition:
    """One SQL expression that is true, false or NULL for each row."""

    def __init__(self, connection: duckdb.DuckDBPyConnection, sql: str) -> None:
        self._connection, self._sql = connection, sql
        self._former: Mapping[str, str] = {}
        # What parses both with and without brackets has no clause after it, and closes no bracket.
        trees = [self._parsed(f"SELECT 1 WHERE {text}") for text in (sql, f"({sql}\n)")]
        if any(tree["error"] or len(tree["statements"]) != 1 for tree in trees):
            raise ConfigError(f"--where is not one SQL expression. Write one, {_EXAMPLE}")
        nodes = list(nodes_in(trees[0]))
        references = (node["column_names"] for node in nodes if node.get("class") == "COLUMN_REF")
        self._names = {name.lower() for parts in references for name in parts}
        if any(node.get("class") == "SUBQUERY" for node in nodes):
            raise ConfigError(
                "--where sees one row at a time, so it takes no subquery. List the values, as in "
                "id IN (1, 2)."
            )
        if called := [node["function_name"].lower() for node in nodes if "function_name" in node]:
            volatile = connection.execute(
                "SELECT function_name FROM duckdb_functions() "
                "WHERE stability = 'VOLATILE' AND list_contains(?, function_name)",
                [called],
            ).fetchall()
            if volatile:
                raise ConfigError(
                    f"--where calls {volatile[0][0]}, which may give another result each time. "
                    "Leave it out."
                )

    def with_former(self, former: Mapping[str, str]) -> Self:
        """The condition for rows in which each key holds what another column had in an old type."""
        other = copy(self)
        other._former = former
        return other

    def on_nulls(self, columns: Iterable[str]) -> Self:
        """A condition for the rows that are NULL in one of these columns which this one uses."""
        tests = (f"{DUCKDB.quote(c)} IS NULL" for c in columns if c.lower() in self._names)
        other = copy(self)
        other._sql = " OR ".join(tests) or "false"
        return other

    def check(self, schema: pa.Schema) -> None:
        """Refuse a condition that does not fit these columns."""
        with self._on(schema.empty_table()):
            self._connection.sql(f"FROM candidate WHERE ({self._sql}\n)")
            types = self._connection.sql(f"SELECT ({self._sql}\n) FROM candidate").types
        if [kind.id for kind in types] != ["boolean"]:
            raise ConfigError(f"--where is not true or false. Write a comparison, {_EXAMPLE}")

    def matches(self, rows: pa.Table) -> pa.ChunkedArray:
        """For each row, whether the condition is true."""
        source = "candidate"
        for old, name in self._former.items():
            column, kind = DUCKDB.quote(name), type_name(rows[name].type)
            value = f"coalesce({column}, TRY_CAST({DUCKDB.quote(old)} AS {kind}))"
            source = f"(SELECT * REPLACE ({value} AS {column}) FROM {source})"
        with self._on(rows):
            sql = f"SELECT ({self._sql}\n) IS TRUE FROM {source}"
            return self._connection.sql(sql).to_arrow_table().column(0)

    def _parsed(self, query: str) -> Any:
        try:
            return syntax_tree(self._connection, query)
        except RecursionError:
            raise ConfigError("--where is nested too deeply. Drop the rows in parts.") from None

    @contextmanager
    def _on(self, rows: pa.Table) -> Iterator[None]:
        try:
            self._connection.register("candidate", rows)
            yield
        except duckdb.Error as error:
            cause = refusal(error, self._sql).removeprefix("the query ")
            raise ConfigError(f"--where {cause}") from None


@contextmanager
def row_condition(sql: str, zone: ZoneInfo) -> Iterator[RowCondition]:
    with closing(duck.connect(zone)) as connection:
        connection.execute("SET enable_external_access = false; SET lock_configuration = true")
        connection.begin()  # so that now() stands still
        yield RowCondition(connection, sql)
