"""Write names and values as SQL text, in the dialect of each engine.

Users' values reach a statement only through `literal`. The other engines are in `vendors.py`.
"""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import ClassVar

from seg_assets.core.errors import ConfigError
from seg_assets.core.slices import Value


@dataclass(frozen=True)
class Dialect:
    """How standard SQL quotes names and writes values. Subclasses hold an engine's differences."""

    name: str
    """sqlglot's name for the dialect."""
    opening_quote: str = '"'
    closing_quote: str = '"'

    booleans: ClassVar[tuple[str, str]] = ("FALSE", "TRUE")
    count: ClassVar[str] = "COUNT(*)"
    substring: ClassVar[str] = "SUBSTR"
    remainder: ClassVar[str] = "{} % {}"
    from_no_table: ClassVar[str] = ""
    """What ends a SELECT that reads no table."""
    max_in_items: ClassVar[int | None] = None
    max_statement_bytes: ClassVar[int | None] = None
    empty_is_null: ClassVar[bool] = False

    def for_driver(self, sql: str) -> str:
        """Escape a statement without parameters, so that the driver sends it unchanged."""
        return sql

    def quote(self, name: str) -> str:
        close = self.closing_quote
        return f"{self.opening_quote}{name.replace(close, close * 2)}{close}"

    def literal(self, value: Value) -> str:
        match value:
            case bool():
                return self.booleans[value]
            case int() | float():
                return repr(value)
            case Decimal():
                return f"{value:f}"
            case date():
                return self.time(value)
            case bytes():
                return self.binary(value)
            case str():
                return self.text(value)
            case _:
                raise ConfigError(f"{value!r} cannot be compared with a column. Use a plain value.")

    def text(self, value: str) -> str:
        if "\0" in value:
            raise ConfigError(f"{value!r} has a NUL character, which SQL cannot hold. Remove it.")
        return self._quoted(value)

    def _quoted(self, value: str) -> str:
        return "'" + value.replace("'", "''") + "'"

    def binary(self, value: bytes) -> str:
        return f"X'{value.hex()}'"

    def time(self, value: date) -> str:
        if not isinstance(value, datetime):
            return f"DATE '{value}'"
        return f"TIMESTAMP{' WITH TIME ZONE' if value.tzinfo else ''} '{value}'"

    def concat(self, parts: list[str]) -> str:
        return f"({' || '.join(parts)})"

    def comparable_time(self, sql: str, bound: date) -> str:
        """A time key's SQL, in a form that compares correctly with `bound`."""
        return sql


class PostgresDialect(Dialect):
    """PostgreSQL's names and literals."""

    def binary(self, value: bytes) -> str:
        return f"decode('{value.hex()}', 'hex')"


class DuckDBDialect(Dialect):
    """DuckDB's names and literals, for queries on the lake."""

    def binary(self, value: bytes) -> str:
        return f"unhex('{value.hex()}')"


class MySQLDialect(Dialect):
    """The names and literals of MySQL and MariaDB."""

    def text(self, value: str) -> str:
        # What a backslash means depends on the server's sql_mode.
        if "\\" in value or "\0" in value:
            return f"_utf8mb4 X'{value.encode().hex()}'"
        return super().text(value)

    def time(self, value: date) -> str:
        return super().time(naive(value))  # the session's zone is UTC

    def concat(self, parts: list[str]) -> str:
        return f"CONCAT({', '.join(parts)})"


class SQLiteDialect(Dialect):
    """SQLite's names and literals. Its times are ISO text of any length, with a space or a T.

    A bound is as short as it can be, so that it sorts before every spelling of its own moment.
    """

    def time(self, value: date) -> str:
        value = naive(value)
        if not isinstance(value, datetime) or value.time() == time():
            return f"'{value.isoformat()[:10]}'"
        if value.microsecond:
            return f"'{str(value).rstrip('0')}'"
        return f"'{value.isoformat(' ', 'seconds' if value.second else 'minutes')}'"

    def comparable_time(self, sql: str, bound: date) -> str:
        # A bare date needs no help, which keeps the index in use.
        if len(self.time(bound)) == len("'2024-12-31'"):
            return sql
        return f"rtrim(replace({sql}, 'T', ' '), 'Z')"


class PlainDialect(Dialect):
    """Literals for an unknown engine. Dates are plain strings, which most engines accept."""

    def time(self, value: date) -> str:
        return f"'{value}'"


def naive(value: date) -> date:
    """A time with a zone as UTC without one. Any other date or time is returned unchanged."""
    if isinstance(value, datetime) and value.tzinfo:
        return value.astimezone(UTC).replace(tzinfo=None)
    return value


POSTGRES = PostgresDialect("postgres")
DUCKDB = DuckDBDialect("duckdb")
MYSQL = MySQLDialect("mysql", "`", "`")
SQLITE = SQLiteDialect("sqlite", "`", "`")  # SQLite reads an unknown "name" as a string
PLAIN = PlainDialect("")
