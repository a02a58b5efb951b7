"""Check that a user's SQL is a single DuckDB query, and explain DuckDB's errors."""

import json
import re
from collections.abc import Iterator
from typing import Any

import duckdb

_DUCKDB_EQUIVALENTS = {
    "to_char": "strftime(day, '%Y-%m')",
    "date_format": "strftime(day, '%Y-%m')",
    "to_date": "strptime(text, '%Y-%m-%d')::date",
}


def without_semicolon(sql: str) -> str:
    """A query without its closing semicolons and any comment after them, for nesting."""
    text = sql.encode()  # a token's position counts bytes
    starts = [start for start, kind in duckdb.tokenize(sql) if kind.name != "comment"]
    while starts and text.startswith(b";", starts[-1]):
        text = text[: starts.pop()]
    return text.decode()


def refusal(error: duckdb.Error, sql: str) -> str:
    """The message for a failed query: DuckDB's error, and a hint if it is another engine's SQL."""
    text = f"the query does not work: {str(error).rstrip()}"
    column = re.search(r'(?:Referenced column|Alias with name) "(.*?)" (?:not found|exists)', text)
    if column and f'"{column[1]}"' in sql:
        return f"{text}\nDouble quotes name a column. For text, write '{column[1]}'."
    if missing := re.search(r"(?:Function|Type) with name (\w+) does not exist", text):
        equivalent = _DUCKDB_EQUIVALENTS.get(missing[1].lower())
        example = f" Write {equivalent}." if equivalent else ""
        return f"{text}\nThis SQL runs in DuckDB, whatever the source is.{example}"
    return text


def is_one_query(connection: duckdb.DuckDBPyConnection, sql: str) -> bool:
    """Whether the SQL is exactly one statement, and that is a query."""
    types = [statement.type for statement in connection.extract_statements(sql)]
    if types != [duckdb.StatementType.MULTI]:
        return types == [duckdb.StatementType.SELECT]
    # Any statement with a PIVOT in it has this type. Only a query can be a subquery.
    try:
        connection.extract_statements(f"from ({sql}\n)")
    except duckdb.ParserException:
        return False
    return True


def syntax_tree(connection: duckdb.DuckDBPyConnection, sql: str) -> Any:
    """DuckDB's parse of some SQL, which has `error` set if that failed."""
    [(tree,)] = connection.execute("SELECT json_serialize_sql(?::text)", [sql]).fetchall()
    return json.loads(tree)


def nodes_in(tree: Any) -> Iterator[dict[str, Any]]:
    """Every object in a syntax tree from DuckDB's `json_serialize_sql`."""
    waiting = [tree]
    while waiting:
        if isinstance(node := waiting.pop(), dict):
            yield node
            waiting += node.values()
        elif isinstance(node, list):
            waiting += node
