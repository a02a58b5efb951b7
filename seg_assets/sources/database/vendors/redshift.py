"""Redshift: cursors in one transaction. It has no row ids, no indexes and no COPY TO STDOUT."""

from dataclasses import dataclass
from typing import Any, ClassVar

import pyarrow as pa

from seg_assets.sources.database.generic.link import GenericLink
from seg_assets.sources.database.session import SqlColumn, TableFacts
from seg_assets.sources.database.vendors.base import VendorSession, decimal
from seg_assets.sql.types import INSTANT, TIMESTAMP

_TYPES = {
    16: pa.bool_(),
    20: pa.int64(),
    21: pa.int16(),
    23: pa.int32(),
    700: pa.float32(),
    701: pa.float64(),
    1082: pa.date32(),
    1114: TIMESTAMP,
    1184: INSTANT,
}
_NUMERIC = 1700
_RESPELLED_BY_THE_DRIVER = (1083, 1186, 1266)
_TABLES = (
    "SELECT n.nspname, c.relname, pg_table_is_visible(c.oid) FROM pg_class c "
    "JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.relkind IN ('r', 'v')"
)


@dataclass(frozen=True, kw_only=True)
class RedshiftLink(GenericLink):
    """A link that fetches no more rows at a time than Redshift allows."""

    max_fetch_rows = 1000  # the limit on a cluster of one node


class RedshiftSession(VendorSession):
    """Reads Redshift on one connection, in one transaction."""

    link_type = RedshiftLink
    consistency = "one instant: one connection reads in one transaction."
    now_as_text = "TO_CHAR(CURRENT_TIMESTAMP AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI:SS.US')"
    clocks: ClassVar = {
        ("getdate()",): "TIMESTAMP '{utc:.19}'",
        ("sysdate",): "TIMESTAMP '{utc}'",
        ("current_timestamp", "now()"): "TIMESTAMP WITH TIME ZONE '{utc}+00'",
        ("current_date",): "DATE '{utc:.10}'",
    }

    def _begin(self) -> None:
        with self.using() as connection:
            connection.exec_driver_sql("SET timezone TO 'UTC'")
            connection.exec_driver_sql("SET extra_float_digits TO 2")
            connection.commit()
        # Every transaction of Redshift's reads one snapshot, whichever level is asked for.
        self.in_one_transaction = True

    def table(self, name: str) -> TableFacts:
        schema, table = self._names_in("", lambda: self.rows(_TABLES)).find(name)
        alias = self.dialect.quote(table)
        return TableFacts(f"{self.dialect.quote(schema)}.{alias}", alias)

    def _column(self, name: str, code: Any, precision: int | None, scale: int | None) -> SqlColumn:
        if code == _NUMERIC:
            return decimal(name, precision, scale)
        sent = "CAST({} AS VARCHAR)" if code in _RESPELLED_BY_THE_DRIVER else "{}"
        return SqlColumn(name, "", _TYPES.get(code, pa.string()), sent)
