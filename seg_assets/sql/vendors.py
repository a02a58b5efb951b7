"""The dialects of SQL Server, Oracle, Redshift, BigQuery and Hive, and the choice of one."""

import re
from datetime import date, datetime
from decimal import Decimal
from typing import Any, ClassVar

from seg_assets.core.slices import Value
from seg_assets.sql.dialect import MYSQL, POSTGRES, SQLITE, Dialect, naive

_MAX_DIGITS = 38
_ESCAPES = str.maketrans({"\\": "\\\\", "'": "\\'", "\n": "\\n", "\r": "\\r"})


class _VendorDialect(Dialect):
    """A dialect whose number literals have at most 38 digits."""

    double: ClassVar[str] = "FLOAT"

    def literal(self, value: Value) -> str:
        if isinstance(value, Decimal | int) and _digits(value) > _MAX_DIGITS:
            return f"CAST('{float(value)!r}' AS {self.double})"  # only a double is that wide
        return super().literal(value)


def _digits(number: Decimal | int) -> int:
    return len(f"{Decimal(number):f}".lstrip("-0").replace(".", ""))


class SQLServerDialect(_VendorDialect):
    """SQL Server's literals, functions and limits."""

    booleans = ("0", "1")
    count = "COUNT_BIG(*)"
    substring = "SUBSTRING"
    max_statement_bytes = 65_536 * 4096

    def _quoted(self, value: str) -> str:
        # An N on plain ASCII would keep a varchar's index from being used.
        mark, quote = "" if value.isascii() else "N", super()._quoted
        # A backslash before a line end would continue the line, and both would be dropped.
        parts = [mark + quote(part) for part in re.split(r"(?<=\\)(?=[\r\n])", value)]
        return parts[0] if len(parts) == 1 else self.concat(parts)

    def binary(self, value: bytes) -> str:
        return f"0x{value.hex()}"

    def time(self, value: date) -> str:
        # A bare string would take the column's type, and `datetime` rounds across a border.
        if not isinstance(value, datetime):
            return f"CAST('{value}' AS DATE)"
        return f"CAST('{value.isoformat()}' AS {'DATETIMEOFFSET' if value.tzinfo else 'DATETIME2'})"

    def concat(self, parts: list[str]) -> str:
        return f"({' + '.join(parts)})"  # CONCAT would turn NULL into text


class OracleDialect(Dialect):
    """Oracle's literals, functions and limits."""

    booleans = ("0", "1")
    remainder = "MOD({}, {})"
    from_no_table = " FROM DUAL"
    max_in_items = 1000
    empty_is_null = True

    def binary(self, value: bytes) -> str:
        return f"HEXTORAW('{value.hex()}')"

    def time(self, value: date) -> str:
        if not isinstance(value, datetime):
            return super().time(value)
        if value.tzinfo:
            return f"TIMESTAMP '{naive(value)} +00:00'"
        if value.microsecond:
            return super().time(value)
        # Beside a TIMESTAMP, a DATE column is converted and its index is not used.
        return f"TO_DATE('{value}', 'YYYY-MM-DD HH24:MI:SS')"


class RedshiftDialect(_VendorDialect):
    """Redshift's literals, functions and limits."""

    substring = "SUBSTRING"  # SUBSTR runs on the leader node only
    max_statement_bytes = 16_000_000

    def _quoted(self, value: str) -> str:
        # What a backslash means in a literal depends on a setting.
        parts = list(map(super()._quoted, value.split("\\")))
        return parts[0] if len(parts) == 1 else f"({' || CHR(92) || '.join(parts)})"

    def binary(self, value: bytes) -> str:
        return f"FROM_HEX('{value.hex()}')"


class BigQueryDialect(_VendorDialect):
    """BigQuery's names, literals and limits."""

    double = "FLOAT64"
    remainder = "MOD({}, {})"
    max_statement_bytes = 1_000_000

    def for_driver(self, sql: str) -> str:
        return sql.replace("%", "%%")  # the driver turns %% into %, even with no parameters

    def quote(self, name: str) -> str:
        return "`" + name.replace("\\", "\\\\").replace("`", "\\`") + "`"

    def literal(self, value: Value) -> str:
        wide = isinstance(value, int) and not -(2**63) <= value < 2**63
        number = Decimal(value) if isinstance(value, int) and wide else value
        if isinstance(number, Decimal):  # a bare one would be a double
            whole, _, places = f"{number:f}".lstrip("-").partition(".")
            if len(whole) <= 29 and len(places) <= 9:
                return f"NUMERIC '{number:f}'"
            if max(len(whole), len(places)) <= _MAX_DIGITS:
                return f"BIGNUMERIC '{number:f}'"
        return super().literal(value)

    def _quoted(self, value: str) -> str:
        # The dialect rewrites `IN UNNEST([ ... ])`, wherever in a statement it finds that.
        return "'" + value.translate(_ESCAPES).replace("([", "(\\x5b") + "'"

    def binary(self, value: bytes) -> str:
        return f"FROM_HEX('{value.hex()}')"

    def time(self, value: date) -> str:
        if not isinstance(value, datetime):
            return super().time(value)
        return f"TIMESTAMP '{naive(value)}+00:00'" if value.tzinfo else f"DATETIME '{value}'"


class HiveDialect(_VendorDialect):
    """The literals of Hive and Impala. The limits are Impala's."""

    double = "DOUBLE"
    max_in_items = 9000
    max_statement_bytes = 16 * 2**20

    def _quoted(self, value: str) -> str:
        # Hive fills in ${variables} before it parses, inside literals too.
        return "'" + value.translate(_ESCAPES).replace("${", "$\\173") + "'"

    def binary(self, value: bytes) -> str:
        return f"CAST(UNHEX('{value.hex()}') AS BINARY)"

    def time(self, value: date) -> str:
        return f"CAST('{naive(value)}' AS {'TIMESTAMP' if isinstance(value, datetime) else 'DATE'})"

    def concat(self, parts: list[str]) -> str:
        return f"CONCAT({', '.join(parts)})"  # to Impala, || is OR


VENDORS: dict[str, Dialect] = {
    "mssql": SQLServerDialect("tsql", "[", "]"),
    "oracle": OracleDialect("oracle"),
    "redshift": RedshiftDialect("redshift"),
    "bigquery": BigQueryDialect("bigquery"),
    "hive": HiveDialect("hive", "`", "`"),
    "impala": HiveDialect("hive", "`", "`"),
}
"""The vendors' dialects, by SQLAlchemy's name for each."""

_DIALECTS = {"postgresql": POSTGRES, "mysql": MYSQL, "mariadb": MYSQL, "sqlite": SQLITE} | VENDORS


def dialect_of(sqlalchemy_dialect: Any) -> Dialect:
    """Our dialect for one of SQLAlchemy's. An unknown engine gets standard SQL with its quotes."""
    quotes, name = sqlalchemy_dialect.identifier_preparer, sqlalchemy_dialect.name
    return _DIALECTS.get(name) or Dialect(name, quotes.initial_quote, quotes.final_quote)
