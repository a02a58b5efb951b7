"""Run a transform's own text in DuckDB, on views that show all of an input or a part of it."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from seg_assets.config.project import Project
from seg_assets.core.errors import ConfigError, LoadError
from seg_assets.lake import duck
from seg_assets.lake.records import DataFile, Manifest
from seg_assets.lake.router import Router
from seg_assets.lake.store import Store
from seg_assets.lake.table import schema_of
from seg_assets.pipeline.lake_tables import lake_table
from seg_assets.query_analysis.granules import TRUNC_MACRO, uses_trunc_on_dates
from seg_assets.runtime.control import RunControl
from seg_assets.sql.convert import conform
from seg_assets.sql.dialect import DUCKDB
from seg_assets.sql.duckdb_queries import refusal
from seg_assets.sql.types import parse_type

NUMBER = "_seg_assets_partition"

_BATCH_ROWS = 65_536
# DuckDB's types, as the ones that Delta has for them. Any other is carried as text.
_TYPES = {
    **{kind: kind for kind in ("boolean", "tinyint", "smallint", "integer", "bigint", "double")},
    "date": "date",
    "timestamp": "timestamp",
    "timestamp with time zone": "timestamptz",
    "float": "real",
    "blob": "blob",
    "timestamp_s": "timestamp",
    "timestamp_ms": "timestamp",
    "utinyint": "smallint",
    "usmallint": "integer",
    "uinteger": "bigint",
    '"null"': "integer",
    "ubigint": "decimal(20,0)",
    "hugeint": "decimal(38,0)",
    "uhugeint": "decimal(38,0)",
}
_NESTED = ("list", "array", "struct", "map", "tuple")


class OutOfMemoryError(LoadError):
    pass


@dataclass(frozen=True)
class Shown:
    """The rows of an input that one computation sees."""

    data_files: Sequence[DataFile]
    where: str = ""


@dataclass(frozen=True)
class Routing:
    key: str
    """SQL over the result, for each row's partition."""
    keys: Sequence[str | None]


class QueryRunner:
    def __init__(
        self,
        project: Project,
        name: str,
        inputs: Mapping[str, Manifest],
        connection: duckdb.DuckDBPyConnection,
    ) -> None:
        self.project, self.inputs = project, inputs
        self.query = project.query(name)
        self._sql = self.query.sql
        self._connection = connection
        self._local = threading.local()
        self._cursors: list[duckdb.DuckDBPyConnection] = []
        self._held: set[str] = set()

    @property
    def cursor(self) -> duckdb.DuckDBPyConnection:
        """This thread's own, with its own views."""
        if not hasattr(self._local, "cursor"):
            cursor = self._local.cursor = duck.prepare(
                self._connection.cursor(), self.project.timezone
            )
            self._cursors.append(cursor)
            if uses_trunc_on_dates(self._sql):
                cursor.execute(TRUNC_MACRO)
        return self._local.cursor  # type: ignore[no-any-return]

    def interrupt(self) -> None:
        for cursor in list(self._cursors):
            cursor.interrupt()

    def use_one_thread(self) -> None:
        """Each thread needs memory of its own, which cannot be spilled."""
        self.cursor.execute("SET threads = 1")

    def whole(self, table: str) -> Shown:
        return Shown([record.data_file for record in self.inputs[table].records])

    @property
    def orders(self) -> dict[str, str]:
        """A hash of each sorted input that, unlike its version, tells the order of its rows."""
        return {t: m.memo["order"] for t, m in self.inputs.items() if "order" in m.memo}

    def hold(self, table: str, shown: Shown, routing: Routing | None = None) -> None:
        """Read rows once, and not for each partition. A routing sorts them by their NUMBER."""
        self.show(table, shown)
        rows = f'FROM "{table}"'
        if routing:
            keys = pa.array(routing.keys, pa.string())
            numbers = pa.table({f"{NUMBER}_key": keys, NUMBER: range(len(keys))})
            self.cursor.register("granule numbers", numbers)
            rows = (
                f'SELECT "{table}".*, {NUMBER} {rows} JOIN "granule numbers" '
                f"ON {routing.key} IS NOT DISTINCT FROM {NUMBER}_key ORDER BY {NUMBER}"
            )
        self.cursor.execute(f'CREATE TABLE "{table} held" AS {rows}')
        self._held.add(table)

    def show(self, table: str, shown: Shown, *, with_file: bool = False) -> None:
        cursor, columns = self.cursor, self.inputs[table].columns
        if table in self._held:
            names = ", ".join(DUCKDB.quote(name) for name, _ in columns)
            rows = f'SELECT {names} FROM "{table} held" WHERE {shown.where or "true"}'
            cursor.execute(f'CREATE OR REPLACE TEMP VIEW "{table}" AS {rows}')
            return
        data_files = [data_file for data_file in shown.data_files if data_file.path]
        duck.attach(
            cursor,
            table,
            lake_table(self.project, table),
            schema_of(columns),
            [data_file.path for data_file in data_files if data_file.path],
            with_file=with_file,
            where=shown.where,
            alike=all(data_file.columns == columns for data_file in data_files),
        )

    def bind(self, *, with_rows: bool) -> None:
        """Find the result's columns. Those of a PIVOT depend on the rows."""
        for table in self.inputs:
            self.show(table, self.whole(table) if with_rows else Shown(()))
        try:
            result = self.cursor.sql(self._sql)
        except (duckdb.BinderException, duckdb.CatalogException):
            self.cursor.execute(self._sql)  # fails alike, and quotes the line
            raise
        self.names = result.columns
        self._casts = [_cast(at, kind) for at, kind in enumerate(result.types, 1)]
        seen: set[str] = set()
        for name in self.names:
            if name.lower() in seen:
                raise ConfigError(
                    f"two columns are named {name}. Give one another name with AS.", "sql"
                )
            seen.add(name.lower())

    @cached_property
    def schema(self) -> pa.Schema:
        kinds = (parse_type(kind) for _, kind in self._casts)
        return pa.schema(zip(self.names, kinds, strict=True))

    def result(self, *more: str) -> duckdb.DuckDBPyRelation:
        """On the rows that are shown, in the lake's types."""
        outputs = [*(sql for sql, _ in self._casts), *more]
        named = (f"{output} AS c{n}" for n, output in enumerate(outputs))
        return self.cursor.sql(self._sql).select(", ".join(named))

    def compute(
        self,
        shown: Mapping[str, Shown],
        store: Store | None,
        progress: Callable[[int], None],
        routing: Routing | None = None,
    ) -> list[DataFile]:
        """The result on these rows: one part, or one for each of the routing's keys."""
        for table in self.inputs:
            self.show(table, shown[table])
        result = self.result(*([routing.key] if routing else []))
        keys = pa.array(routing.keys, pa.string()) if routing else None
        with Router(store, self.schema, range(1 if keys is None else len(keys))) as router:
            for batch in result.to_arrow_reader(_BATCH_ROWS):
                progress(len(batch))
                labels = None
                if keys is not None:
                    found = pc.index_in(batch.columns[-1], keys)
                    if found.null_count:
                        raise LoadError("a row of the result is in no granule of its input.")
                    labels = found.cast(pa.int64()).to_numpy()
                router.add(conform(pa.Table.from_batches([batch]), self.schema), labels)
            return list(router.finish().values())


@contextmanager
def open_runner(
    project: Project, name: str, inputs: Mapping[str, Manifest], control: RunControl[Any]
) -> Iterator[QueryRunner]:
    with explained(project.query(name).sql), closing(duck.connect(project.timezone)) as connection:
        if limit := project.transforms[name].memory_limit:
            connection.execute(f"SET memory_limit = {DUCKDB.text(limit)}")
        runner = QueryRunner(project, name, inputs, connection)
        with control.braking(runner.interrupt):
            yield runner


@contextmanager
def explained(sql: str = "") -> Iterator[None]:
    try:
        yield
    except (duckdb.ParserException, duckdb.BinderException, duckdb.CatalogException) as error:
        raise ConfigError(refusal(error, sql), "sql") from None
    # Arrow reports what fails in the middle of a stream as an OSError.
    except (duckdb.Error, OSError, pa.ArrowException) as error:
        if "Out of Memory Error" in (first := str(error).partition("\n")[0]):
            raise OutOfMemoryError(
                f"the query failed: {first}. Set a higher `memory_limit`, or free space in TMPDIR."
            ) from None
        overflow = "Overflow in" in first and "DECIMAL" in first
        advice = " Cast it to DOUBLE, here or in the table's `types`." * overflow
        raise LoadError(f"the query failed: {error}{advice}") from None


def _cast(position: int, kind: Any) -> tuple[str, str]:
    """An output column's SQL, and its type in the lake."""
    if kind.id in _NESTED:
        return f"to_json(#{position})::VARCHAR", "text"
    name = str(kind).lower() if kind.id == "decimal" else _TYPES.get(str(kind).lower(), "text")
    return f"#{position}::{name}", name
