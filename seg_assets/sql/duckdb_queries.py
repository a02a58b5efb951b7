"""Tell one query from any other SQL, as DuckDB parses it, and say why one was refused."""

import re

import duckdb

_INSTEAD = {
    "to_char": "strftime(day, '%Y-%m')",
    "date_format": "strftime(day, '%Y-%m')",
    "to_date": "strptime(text, '%Y-%m-%d')::date",
}


def without_semicolon(sql: str) -> str:
    """A query has to fit inside another, also where a comment follows its semicolon."""
    text = sql.encode()  # a token's position counts bytes
    starts = [start for start, kind in duckdb.tokenize(sql) if kind.name != "comment"]
    while starts and text.startswith(b";", starts[-1]):
        text = text[: starts.pop()]
    return text.decode()


def refusal(error: duckdb.Error, sql: str) -> str:
    """DuckDB's words, and the way out for habits from other databases."""
    text = f"the query does not work: {str(error).rstrip()}"
    named = re.search(r'(?:Referenced column|Alias with name) "(.*?)" (?:not found|exists)', text)
    if named and f'"{named[1]}"' in sql:
        return f"{text}\nDouble quotes name a column. For text, write '{named[1]}'."
    if missing := re.search(r"(?:Function|Type) with name (\w+) does not exist", text):
        instead = _INSTEAD.get(missing[1].lower())
        example = f" Write {instead}." if instead else ""
        return f"{text}\nThis SQL runs in DuckDB, whatever the source is.{example}"
    return text


def is_one_query(connection: duckdb.DuckDBPyConnection, sql: str) -> bool:
    types = [statement.type for statement in connection.extract_statements(sql)]
    if types != [duckdb.StatementType.MULTI]:
        return types == [duckdb.StatementType.SELECT]
    # Any statement with a PIVOT in it has this type. Only a query can be a subquery.
    try:
        connection.extract_statements(f"from ({sql}\n)")
    except duckdb.ParserException:
        return False
    return True
