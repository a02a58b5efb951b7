"""Names and values as SQL text. Users' values reach a statement only through `literal`."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import ClassVar

from seg_assets.core.errors import ConfigError
from seg_assets.core.slices import Value


@dataclass(frozen=True)
class Dialect:
    """Standard SQL."""

    name: str
    """As sqlglot knows it."""
    opening_quote: str = '"'
    closing_quote: str = '"'

    truths: ClassVar[tuple[str, str]] = ("FALSE", "TRUE")
    count: ClassVar[str] = "COUNT(*)"
    substring: ClassVar[str] = "SUBSTR"
    remainder: ClassVar[str] = "{} % {}"
    no_table: ClassVar[str] = ""
    """What ends a SELECT that reads no table."""
    most_listed: ClassVar[int | None] = None
    """Items after one IN."""
    longest: ClassVar[int | None] = None
    """Bytes in a statement."""
    empty_is_null: ClassVar[bool] = False

    def for_driver(self, sql: str) -> str:
        """A statement with no parameters, written so that the driver passes it on as it is."""
        return sql

    def quote(self, name: str) -> str:
        close = self.closing_quote
        return f"{self.opening_quote}{name.replace(close, close * 2)}{close}"

    def literal(self, value: Value) -> str:
        match value:
            case bool():
                return self.truths[value]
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
        """A time key in the form in which it compares rightly with `bound`."""
        return sql


class PostgresDialect(Dialect):
    def binary(self, value: bytes) -> str:
        return f"decode('{value.hex()}', 'hex')"


class DuckDBDialect(Dialect):
    def binary(self, value: bytes) -> str:
        return f"unhex('{value.hex()}')"


class MySQLDialect(Dialect):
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
    """Times are ISO text of any length, with a space or a T.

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
    """For an engine that is not known. Most read a quoted date as one."""

    def time(self, value: date) -> str:
        return f"'{value}'"


def naive(value: date) -> date:
    """In UTC, if it has a zone."""
    aware = isinstance(value, datetime) and value.tzinfo
    return value.astimezone(UTC).replace(tzinfo=None) if aware else value  # type: ignore[attr-defined]


POSTGRES = PostgresDialect("postgres")
DUCKDB = DuckDBDialect("duckdb")
MYSQL = MySQLDialect("mysql", "`", "`")
SQLITE = SQLiteDialect("sqlite", "`", "`")  # SQLite reads an unknown "name" as a string
PLAIN = PlainDialect("")
