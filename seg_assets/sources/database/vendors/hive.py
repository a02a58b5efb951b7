"""Hive and Impala, over HiveServer2's protocol. Neither has a snapshot for every kind of table."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import pyarrow as pa

from seg_assets.core.errors import LoadError, RejectedError, TransientError
from seg_assets.sources.database.generic.link import GenericLink
from seg_assets.sources.database.session import SqlColumn, TableFacts
from seg_assets.sources.database.vendors.base import VendorSession, decimal
from seg_assets.sql.sqlalchemy_errors import explained
from seg_assets.sql.types import TIMESTAMP

_TYPES = {
    "BOOLEAN": pa.bool_(),
    "TINYINT": pa.int8(),
    "SMALLINT": pa.int16(),
    "INT": pa.int32(),
    "BIGINT": pa.int64(),
    "FLOAT": pa.float32(),
    "DOUBLE": pa.float64(),
    "DATE": pa.date32(),
    "BINARY": pa.binary(),
}


@dataclass(frozen=True, kw_only=True)
class HiveLink(GenericLink):
    """A link that shortens and classifies HiveServer2's errors."""

    def explained(self) -> AbstractContextManager[None]:
        return explained(_translated)


class HiveSession(VendorSession):
    """Reads Hive or Impala, each segment at a moment of its own."""

    link_type = HiveLink
    nests_with = False
    now_as_text = "CAST(CURRENT_TIMESTAMP() AS STRING)"
    clocks: ClassVar = {
        ("current_timestamp", "current_timestamp()", "now()"): "CAST('{local}' AS TIMESTAMP)",
        ("current_date", "current_date()"): "CAST('{local:.10}' AS DATE)",
    }

    def table(self, name: str) -> TableFacts:
        quote = self.dialect.quote
        schema, _, wanted = (part.strip("`") for part in name.rpartition("."))
        show = f"SHOW TABLES IN {quote(schema)}" if schema else "SHOW TABLES"
        # Spark's server puts the database before the name.
        names = self._names_in(schema, lambda: (("", row[:2][-1], True) for row in self.rows(show)))
        _, table = names.find(wanted)
        alias = quote(table)
        return TableFacts(f"{quote(schema)}.{alias} {alias}" if schema else alias, alias)

    def describe(self, select: str, origin: str) -> list[SqlColumn]:
        columns = super().describe(select, origin)
        prefix = select.removesuffix("*").replace("`", "").lower()
        if select.endswith("*") and all(c.name.lower().startswith(prefix) for c in columns):
            return [replace(c, name=c.name[len(prefix) :]) for c in columns]  # Hive's `t.column`
        return columns

    def _column(self, name: str, code: Any, precision: int | None, scale: int | None) -> SqlColumn:
        kind = code.removesuffix("_TYPE")
        if kind == "DECIMAL":
            return decimal(name, precision, scale)
        if kind == "TIMESTAMP":
            return self.fine_time(SqlColumn(name, "", TIMESTAMP), "CAST({} AS STRING)")
        return SqlColumn(name, "", _TYPES.get(kind, pa.string()))


def _translated(error: Exception) -> LoadError:
    """Our error for a driver's. They have one class for all, with the server's stack trace."""
    response = error.args[0] if error.args else error
    text = str(getattr(getattr(response, "status", response), "errorMessage", None) or response)
    text = " ".join(text.partition("\n\tat ")[0].split())[:1000]
    lost = type(error).__name__ == "DisconnectedError" or "Invalid SessionHandle" in text
    return TransientError(text) if lost else RejectedError(text)
