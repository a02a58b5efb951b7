"""Tell one query from any other SQL, as DuckDB parses it."""

import duckdb


def without_semicolon(sql: str) -> str:
    """A query has to fit inside another, also where a comment follows its semicolon."""
    text = sql.encode()  # a token's position counts bytes
    starts = [start for start, kind in duckdb.tokenize(sql) if kind.name != "comment"]
    while starts and text.startswith(b";", starts[-1]):
        text = text[: starts.pop()]
    return text.decode()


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
