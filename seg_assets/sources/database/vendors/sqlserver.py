"""SQL Server: snapshot isolation on one connection, where the database allows it."""

from typing import Any, ClassVar

import pyarrow as pa

from seg_assets.core.errors import RejectedError
from seg_assets.sources.database.session import SqlColumn
from seg_assets.sources.database.vendors.base import VendorSession, decimal
from seg_assets.sql.types import INSTANT, TIMESTAMP

_TYPES = {
    "bit": pa.bool_(),
    **dict.fromkeys(("tinyint", "smallint"), pa.int16()),
    "int": pa.int32(),
    "bigint": pa.int64(),
    "real": pa.float32(),
    "float": pa.float64(),
    "date": pa.date32(),
    **dict.fromkeys(("smalldatetime", "datetime2"), TIMESTAMP),
    **dict.fromkeys(("binary", "varbinary", "image", "timestamp"), pa.binary()),
    **dict.fromkeys(("char", "varchar", "nchar", "nvarchar"), pa.string()),
}
_ALLOWS_SNAPSHOTS = "SELECT snapshot_isolation_state FROM sys.databases WHERE database_id = DB_ID()"
_DESCRIBE = (
    "SELECT name, system_type_name, [precision], scale, collation_name, error_message "
    "FROM sys.dm_exec_describe_first_result_set(N{}, NULL, 0) ORDER BY column_ordinal"
)


class SQLServerSession(VendorSession):
    """Reads SQL Server under snapshot isolation, or else each segment at its own moment."""

    default_driver = "pymssql"
    nests_with = False
    consistency = (
        f"{VendorSession.consistency} For one instant, set ALLOW_SNAPSHOT_ISOLATION ON in the "
        "database."
    )
    now_as_text = "CONVERT(VARCHAR(40), CAST(SYSDATETIMEOFFSET() AS DATETIMEOFFSET(6)), 126)"
    clocks: ClassVar = {
        ("getdate()", "current_timestamp"): "CAST(CAST('{local}' AS DATETIME2) AS DATETIME)",
        ("getutcdate()",): "CAST(CAST('{utc}' AS DATETIME2) AS DATETIME)",
        ("sysdatetime()",): "CAST('{local}' AS DATETIME2)",
        ("sysutcdatetime()",): "CAST('{utc}' AS DATETIME2)",
        ("sysdatetimeoffset()",): "CAST('{local}{offset}' AS DATETIMEOFFSET)",
    }

    def _begin(self) -> None:
        if self.rows(_ALLOWS_SNAPSHOTS) == [(1,)]:
            with self.using() as connection:
                connection.execution_options(isolation_level="SNAPSHOT")
            self.in_one_transaction = True
            self.consistency = "one instant: one connection reads under snapshot isolation."

    def subquery(self, query: str) -> str:
        from seg_assets.sql.subqueries import only_sorts  # late: most runs need no parser

        # A subquery may sort only to pick rows.
        return super().subquery(f"{query}\nOFFSET 0 ROWS" if only_sorts(query, "tsql") else query)

    def describe(self, select: str, origin: str) -> list[SqlColumn]:
        """The columns of a query, as the server describes them.

        The drivers tell neither `datetime` from `datetime2` nor `varchar` from `nvarchar`.
        """
        statement = self.link.sendable(f"SELECT {select} FROM {origin}").replace("'", "''")
        columns = []
        for name, kind, precision, scale, collation, error in self.rows(
            _DESCRIBE.format(f"'{statement}'")
        ):
            if error:
                raise RejectedError(error)
            kind = (kind or "").partition("(")[0]
            if kind in ("char", "varchar") and (collation or "").startswith("SQL_"):
                # Such a collation has one order for ORDER BY and another beside N'text'.
                columns.append(SqlColumn(name, "", pa.string(), sortable=False))
            else:
                columns.append(self._column(name or "", kind, precision, scale))
        return columns

    def _column(self, name: str, code: Any, precision: int | None, scale: int | None) -> SqlColumn:
        if code in ("decimal", "numeric", "money", "smallmoney"):
            return decimal(name, precision, scale)
        if code == "datetime":
            # It is shown as .003, and compares as .00333.
            return SqlColumn(name, "", TIMESTAMP, read_as="CAST({} AS DATETIME2(3))")
        if code == "datetime2" and scale == 7:
            return self.fine_time(SqlColumn(name, "", TIMESTAMP), "CONVERT(VARCHAR(27), {}, 121)")
        if code == "datetimeoffset":
            utc = "CONVERT(VARCHAR(27), CAST(SWITCHOFFSET({}, '+00:00') AS DATETIME2), 121)"
            column = SqlColumn(name, "", INSTANT, utc, sortable=False)
            return self.fine_time(column, utc) if scale == 7 else column
        if code in _TYPES:
            return SqlColumn(name, "", _TYPES[code])
        text = "CAST({} AS NVARCHAR(MAX))"
        return SqlColumn(name, "", pa.string(), text, sortable=code == "uniqueidentifier")
