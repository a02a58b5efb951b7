"""Read published tables: whole, or through SQL.

Each call sees one version of each table, and none touches a source or changes the lake.
"""

import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Literal, TypeVar

import duckdb
import pyarrow as pa

from seg_assets.commands.formulas import FormulaEscaper
from seg_assets.config.project import Project
from seg_assets.core.errors import ConfigError, LoadError, did_you_mean
from seg_assets.lake import duck
from seg_assets.pipeline.lake_tables import lake_table
from seg_assets.sql.duckdb_queries import is_one_query, refusal, without_semicolon

BATCH_ROWS = 16_384

T = TypeVar("T")
ValueType = Literal["number", "boolean", "json", "text"]
Row = tuple[str | None, ...]

_NUMBER = re.compile(r"u?(tiny|small|big|huge)int|u?integer|bignum|decimal|float|double")
_NESTED = ("list", "array", "struct", "map")
_CATALOGUE = re.compile(r"^\s*show\b|\binformation_schema\b", re.IGNORECASE)


@dataclass(frozen=True)
class TextResult:
    """A query's result, with each value as exact text.

    Python's own types would lose infinite dates, BC years and nanoseconds.
    """

    names: tuple[str, ...]
    value_types: tuple[ValueType, ...]
    batches: Iterator[list[Row]]
    escaped: Callable[[], int]
    """Counts the values that were escaped as formulas. Call it after the last batch."""


def read_table(project: Project, name: str, limit: int | None = None) -> pa.Table:
    """Read a published table, or `limit` rows of it, with the column types that the lake has."""
    if limit is not None and limit < 0:
        raise ConfigError(f"the limit is {limit} rows. Use 0 or more.")
    with translate_errors(), closing(duck.connect(project.timezone)) as connection:
        schema = attach_published(connection, project, name)
        rows = connection.sql(f'from "{name}"' + ("" if limit is None else f" limit {limit:d}"))
        table: pa.Table = call_interruptibly(connection, rows.to_arrow_table)
        return table.rename_columns(schema.names).cast(schema)


@contextmanager
def query_as_text(
    project: Project, sql: str, files: int | None = None, *, escape_formulas: bool = False
) -> Iterator[TextResult]:
    """Run one DuckDB query on the published tables. Its rows are fetched lazily.

    For a sample, `files` limits how many of each table's data files are opened.
    """
    with closing(duck.connect(project.timezone)) as connection:
        with translate_errors(sql):
            # Binding a PIVOT reads its table.
            result = call_interruptibly(connection, lambda: _bind(connection, project, sql, files))
            value_types = tuple(_value_type(column_type.id) for column_type in result.types)
            names, texts = result.columns, [_as_text(i, k) for i, k in enumerate(value_types, 1)]
            escaper = FormulaEscaper(connection) if escape_formulas else None
            if escaper:
                names = escaper.header(names)
                texts = [
                    sql
                    if value_type in ("number", "boolean")
                    else escaper.column(sql, column_type.id)
                    for sql, value_type, column_type in zip(
                        texts, value_types, result.types, strict=True
                    )
                ]
            text = result.select(", ".join(texts))

        def batches() -> Iterator[list[Row]]:
            with translate_errors():
                reader = call_interruptibly(connection, lambda: text.to_arrow_reader(BATCH_ROWS))
                while (
                    batch := call_interruptibly(connection, lambda: next(reader, None))
                ) is not None:
                    if len(batch):
                        yield list(zip(*(c.to_pylist() for c in batch.columns), strict=True))

        yield TextResult(
            tuple(names), value_types, batches(), escaper.count if escaper else lambda: 0
        )


def _attach(
    connection: duckdb.DuckDBPyConnection, project: Project, name: str, files: int | None = None
) -> pa.Schema | None:
    table = lake_table(project, name)
    if (live := table.live()) is None:
        return None
    duck.attach(connection, name, table, live.schema, sorted(live.paths)[:files])
    return live.schema


def attach_published(
    connection: duckdb.DuckDBPyConnection, project: Project, name: str
) -> pa.Schema:
    """Attach a published table as a view of its name, or raise an error that says why not."""
    if name not in project.names or (schema := _attach(connection, project, name)) is None:
        raise _missing_table(project, name)
    return schema


def _missing_table(project: Project, name: str) -> ConfigError | LoadError:
    if name in project.names:
        return LoadError(f"{name} is not published yet. Load it with `seg-assets run {name}`.")
    return ConfigError(f"there is no table {name}. {did_you_mean(name, project.names)}")


def _bind(
    connection: duckdb.DuckDBPyConnection, project: Project, sql: str, files: int | None
) -> duckdb.DuckDBPyRelation:
    sql = without_semicolon(sql)
    if not is_one_query(connection, sql):
        raise ConfigError(
            "only a query can run here, and one at a time. Write a SELECT; to change a table "
            "use `seg-assets run` or `drop`, and to write files use `seg-assets export`."
        )
    words = set(re.findall(r"\w+", sql.lower()))
    for name in project.names:
        if name.lower() in words or _CATALOGUE.search(sql):
            _attach(connection, project, name, files)
    try:
        return connection.sql(sql)
    except duckdb.CatalogException as error:
        if not (match := re.search(r"Table with name (.+?) does not exist!", str(error))):
            raise
        spelling = {name.lower(): name for name in project.names}
        raise _missing_table(project, spelling.get(match[1].lower(), match[1])) from None


def call_interruptibly(connection: duckdb.DuckDBPyConnection, call: Callable[[], T]) -> T:
    """Run a DuckDB call in a thread, so that a signal can stop it.

    Python's signal handlers may not run while the main thread is inside DuckDB or Arrow.
    """
    with ThreadPoolExecutor(1) as thread:
        future = thread.submit(call)
        try:
            wait([future])
        finally:
            # An interrupt that comes before the statement has started is lost.
            while not future.done():
                connection.interrupt()
                wait([future], timeout=0.1)
        return future.result()


@contextmanager
def translate_errors(sql: str = "") -> Iterator[None]:
    """Turn DuckDB's errors into a ConfigError for bad SQL, and otherwise a LoadError."""
    try:
        yield
    except (duckdb.ParserException, duckdb.BinderException, duckdb.CatalogException) as error:
        raise ConfigError(refusal(error, sql)) from None
    # Arrow reports what fails in the middle of a stream as an OSError.
    except (duckdb.Error, OSError) as error:
        raise LoadError(str(error)) from None


def _value_type(type_id: str) -> ValueType:
    if _NUMBER.fullmatch(type_id):
        return "number"
    if type_id in _NESTED:
        return "json"
    return "boolean" if type_id == "boolean" else "text"


def _as_text(position: int, value_type: ValueType) -> str:
    if value_type == "number":
        # DuckDB writes 0.5 as .5 where the type has no room for a digit before the point.
        return rf"regexp_replace(#{position}::varchar, '^(-?)\.', '\10.')"
    return f"to_json(#{position})::varchar" if value_type == "json" else f"#{position}::varchar"
