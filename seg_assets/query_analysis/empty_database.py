"""An empty DuckDB database, shared by all that only parses SQL or lists DuckDB's functions."""

from functools import cache

import duckdb


def empty_database_cursor() -> duckdb.DuckDBPyConnection:
    """A new cursor. Opening a database for each query would take some 10 ms each time."""
    return _database().cursor()


@cache
def _database() -> duckdb.DuckDBPyConnection:
    return duckdb.connect(config={"threads": 1})
