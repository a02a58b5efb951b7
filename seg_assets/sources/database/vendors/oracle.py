"""Oracle: every connection flashes back to one SCN, or one reads in a read-only transaction."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, ClassVar

import pyarrow as pa

from seg_assets.core.errors import RejectedError, StartOverError
from seg_assets.sources.database.generic.link import GenericLink
from seg_assets.sources.database.session import SqlColumn
from seg_assets.sources.database.vendors.base import VendorSession, decimal
from seg_assets.sql.predicates import enclosed
from seg_assets.sql.types import DIGITS_IN_64_BITS, INSTANT, TIMESTAMP

_TYPES = {
    "DB_TYPE_BOOLEAN": pa.bool_(),
    "DB_TYPE_BINARY_FLOAT": pa.float32(),
    "DB_TYPE_BINARY_DOUBLE": pa.float64(),
    "DB_TYPE_DATE": TIMESTAMP,  # it has a time of day
    **dict.fromkeys(("DB_TYPE_RAW", "DB_TYPE_LONG_RAW", "DB_TYPE_BLOB"), pa.binary()),
}
_AS_TEXT = {
    "DB_TYPE_INTERVAL_DS": "TO_CHAR({})",
    "DB_TYPE_INTERVAL_YM": "TO_CHAR({})",
    "DB_TYPE_JSON": "JSON_SERIALIZE({} RETURNING CLOB)",
}
_ZONED = ("DB_TYPE_TIMESTAMP_TZ", "DB_TYPE_TIMESTAMP_LTZ")
_SNAPSHOT_LOST = ("ORA-01555", "ORA-01466")
# Text is to sort as it compares, whatever the client's language.
_SETTINGS = "ALTER SESSION SET TIME_ZONE = '+00:00' NLS_SORT = BINARY NLS_COMP = BINARY"


@dataclass(frozen=True, kw_only=True)
class OracleLink(GenericLink):
    """Connects to Oracle with exact numbers and, given a system change number, as of that."""

    scn: int | None = None

    def connect(self) -> Any:
        connection = super().connect()
        driver = connection.connection.dbapi_connection
        default_handler = driver.outputtypehandler

        def exact_numbers(
            cursor: Any, name: str, kind: Any, size: int, precision: int, scale: int
        ) -> Any:
            if kind.name == "DB_TYPE_NUMBER" and not _is_integer(precision, scale):
                return cursor.var(Decimal, arraysize=cursor.arraysize)  # never by way of a float
            return default_handler(cursor, name, kind, size, precision, scale)

        driver.outputtypehandler = exact_numbers
        connection.exec_driver_sql(_SETTINGS)
        self.flash_back(connection)
        return connection

    def flash_back(self, connection: Any) -> None:
        """Have a connection read all tables as of the SCN, also in views and users' SQL."""
        if self.scn is not None:
            call = f"DBMS_FLASHBACK.ENABLE_AT_SYSTEM_CHANGE_NUMBER({self.scn})"
            connection.exec_driver_sql(f"BEGIN {call}; END;")

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            with super().explained():
                yield
        except RejectedError as error:
            if str(error).startswith(_SNAPSHOT_LOST):
                raise StartOverError(str(error)) from None
            raise


class OracleSession(VendorSession):
    """Reads Oracle at one instant: by flashback if granted, or else in one transaction."""

    link: OracleLink
    link_type = OracleLink
    default_driver = "oracledb"
    instants_in_utc = True
    now_as_text = "TO_CHAR(SYSTIMESTAMP, 'YYYY-MM-DD HH24:MI:SS.FF6TZH:TZM')"
    clocks: ClassVar = {
        ("sysdate",): "TO_DATE('{local:.19}', 'YYYY-MM-DD HH24:MI:SS')",
        ("current_date",): "TO_DATE('{utc:.19}', 'YYYY-MM-DD HH24:MI:SS')",
        ("systimestamp",): "TIMESTAMP '{local} {offset}'",
        ("current_timestamp",): "TIMESTAMP '{utc} +00:00'",
        ("localtimestamp",): "TIMESTAMP '{utc}'",
    }

    def _begin(self) -> None:
        try:
            [(scn,)] = self.rows("SELECT DBMS_FLASHBACK.GET_SYSTEM_CHANGE_NUMBER FROM DUAL")
            link = replace(self.link, scn=int(scn))
            with self.using() as connection:
                link.flash_back(connection)
        except RejectedError:
            with self.using() as connection:
                connection.rollback()
                connection.exec_driver_sql("SET TRANSACTION READ ONLY")
            self.in_one_transaction = True
            self.consistency = (
                "one instant: one connection reads in a read-only transaction. To read in "
                "parallel, grant EXECUTE on DBMS_FLASHBACK."
            )
        else:
            self.link = link
            self.consistency = "one instant: all workers flash back to one system change number."

    def first_rows(self, query: str, limit: int) -> list[tuple[Any, ...]]:
        origin = f"{enclosed(query)} q"
        columns = self.describe("q.*", origin)
        select = ", ".join(c.read_as.replace("{}", self.dialect.quote(c.name)) for c in columns)
        zoned = any(column.type == INSTANT for column in columns)
        return self.scan(f"SELECT {select} FROM {origin}" if zoned else query, limit)

    def _column(self, name: str, code: Any, precision: int | None, scale: int | None) -> SqlColumn:
        kind = code.name
        if kind == "DB_TYPE_NUMBER":
            whole = _is_integer(precision, scale)
            return SqlColumn(name, "", pa.int64()) if whole else decimal(name, precision, scale)
        if kind.startswith("DB_TYPE_TIMESTAMP"):
            column = SqlColumn(name, "", TIMESTAMP)
            if kind in _ZONED:  # the driver would drop the zone
                column = replace(column, type=INSTANT, read_as="SYS_EXTRACT_UTC({})")
            if scale and scale <= 6:
                return column
            return self.fine_time(column, "TRIM(TO_CHAR({}, 'SYYYY-MM-DD HH24:MI:SS.FF9'))")
        if kind in _AS_TEXT:
            return SqlColumn(name, "", pa.string(), _AS_TEXT[kind], sortable=False)
        return SqlColumn(name, "", _TYPES.get(kind, pa.string()))

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        yield  # a statement that fails leaves the transaction as it was


def _is_integer(precision: int | None, scale: int | None) -> bool:
    return scale == 0 and 0 < (precision or 0) <= DIGITS_IN_64_BITS
