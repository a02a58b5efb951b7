"""PostgreSQL as a destination: COPY into unlogged tables."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any, ClassVar

import psycopg2
import pyarrow as pa
import sqlalchemy as sa

from seg_assets.core.errors import LoadError
from seg_assets.destinations.columns import DeclaredType, TargetColumn
from seg_assets.destinations.database import LOCK_SECONDS, Database, TableName
from seg_assets.destinations.postgres_rows import copy_input
from seg_assets.net.waits import Watchdog
from seg_assets.sql import postgres
from seg_assets.sql.sqlalchemy_errors import explained
from seg_assets.sql.types import type_name

_TYPES = {"tinyint": "smallint", "double": "double precision", "binary": "bytea"}


class PostgresDestination(Database):
    """A connection to a PostgreSQL destination, through psycopg2."""

    engine: ClassVar = "postgres"
    undoes_ddl: ClassVar = True
    merges_while_loading: ClassVar = True
    matches_by_value: ClassVar = True
    digest_type: ClassVar = "bytea"
    overriding: ClassVar = " OVERRIDING SYSTEM VALUE"

    def _connect(self) -> sa.Connection:
        connection = sa.create_engine(
            "postgresql+psycopg2://",
            creator=lambda: postgres.connect(postgres.address_of(self.url), self.waits),
            poolclass=sa.NullPool,
            isolation_level="READ COMMITTED",
            use_native_hstore=False,
        ).connect()
        driver: Any = connection.connection.dbapi_connection
        self._driver = driver
        settings = postgres.settings_for(self._driver) | {
            "TimeZone": "UTC",
            "lock_timeout": f"{LOCK_SECONDS}s",
        }
        connection.exec_driver_sql("; ".join(f"SET {k} = '{v}'" for k, v in settings.items()))
        connection.commit()
        return connection

    def interrupt(self) -> None:
        with suppress(psycopg2.Error):
            self._driver.cancel()

    def explained(self) -> AbstractContextManager[None]:
        return explained(self._translated)

    def _translated(self, error: Any) -> LoadError:
        translated = postgres.translated(error)
        # Of a COPY, the context has the column, and the whole line if it has none.
        column = (error.diag.context or "").partition(", column ")[2]
        parts = (str(translated), error.diag.message_detail, column and f"In column {column}")
        return type(translated)(" ".join(f"{part.rstrip('.')[:300]}." for part in parts if part))

    @property
    def _scope(self) -> str:
        return ""

    def taken_names(self, schema: str | None) -> dict[str, bool]:
        schema_sql = self.dialect.text(schema) if schema else "current_schema()"
        where = f"(SELECT oid FROM pg_namespace WHERE nspname = {schema_sql})"
        return dict(
            self.rows(
                f"SELECT typname::text, false FROM pg_type WHERE typnamespace = {where} "
                "AND typrelid = 0 UNION ALL SELECT relname::text, relkind IN ('r', 'p') "
                f"FROM pg_class WHERE relnamespace = {where}"
            )
        )

    def mark_of(self, name: TableName) -> str:
        return self.rows(f"SELECT obj_description({self._id(name)}, 'pg_class')")[0][0] or ""

    def columns(self, name: TableName) -> dict[str, DeclaredType]:
        types = self.rows(
            "SELECT attname, CASE typtype WHEN 'd' THEN format_type(typbasetype, typtypmod) "
            "ELSE format_type(atttypid, atttypmod) END FROM pg_attribute "
            f"JOIN pg_type t ON t.oid = atttypid WHERE attrelid = {self._id(name)} AND attnum > 0"
        )
        return {column: self.declared(kind) for column, kind in types}

    def declared(self, sql: str) -> DeclaredType:
        return DeclaredType(sql, "other") if sql.startswith("bit") else DeclaredType.parse(sql)

    def type_for(self, kind: pa.DataType) -> str:
        return _TYPES.get(type_name(kind), type_name(kind))

    def create(
        self, name: TableName, columns: Sequence[TargetColumn], mark: str | None = None
    ) -> None:
        table = self.quoted(name)
        if mark is None:
            return super().create(name, columns)
        self.execute(
            f"CREATE UNLOGGED TABLE {table} ({self.column_definitions(columns)}) "
            "WITH (autovacuum_enabled = off)"
        )
        self.execute(f"COMMENT ON TABLE {table} IS {self.dialect.text(mark)}")

    def index(self, name: TableName, columns: Sequence[TargetColumn]) -> None:
        keys = [self.dialect.quote(c.name) for c in columns if c.declared.family != "other"]
        for key in keys[:1]:  # a hash index takes values of any length
            self.execute(f"CREATE INDEX ON {self.quoted(name)} USING hash ({key})")
        self.analyze(self.quoted(name))

    def analyze(self, table: str) -> None:
        self.execute(f"ANALYZE {table}")

    def digest(self, values: Sequence[tuple[str, TargetColumn]]) -> str:
        row = f"ROW({', '.join(sql for sql, _ in values)})::text"
        return f"sha256(convert_to({row}, getdatabaseencoding()))"

    def exact(self, sql: str, column: TargetColumn) -> str:
        is_text = column.declared.family in ("text", "other")
        return f'{sql}::text COLLATE "C"' if is_text else sql

    def load(
        self, name: TableName, columns: Sequence[TargetColumn], tables: Iterable[pa.Table]
    ) -> None:
        names = ", ".join(self.dialect.quote(column.name) for column in columns)
        # FREEZE needs a table that was created or emptied in this transaction.
        self.execute(f"TRUNCATE {self.quoted(name)}")
        layout, data = copy_input(columns, tables)
        pieces = _Pieces(data, self._driver.watchdog)
        try:
            self._driver.cursor().copy_expert(
                f"COPY {self.quoted(name)} ({names}) FROM STDIN (FORMAT {layout}, FREEZE)", pieces
            )
        except psycopg2.Error as error:
            raise pieces.error or self._translated(error) from None

    def _id(self, name: TableName) -> str:
        return f"{self.dialect.text(self.quoted(name))}::regclass"


class _Pieces:
    """A file that COPY reads from. It keeps any error of `read`, which the driver would replace."""

    def __init__(self, pieces: Iterator[bytes], watchdog: Watchdog) -> None:
        self._pieces, self._watchdog = pieces, watchdog
        self.error: BaseException | None = None

    def read(self, size: int) -> bytes:
        try:
            with self._watchdog.waiting(on_server=False):
                return next(self._pieces, b"")
        except BaseException as error:
            self.error = error
            raise
