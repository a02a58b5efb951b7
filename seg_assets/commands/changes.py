"""Read the rows that differ between two versions of a table."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

import duckdb
import pyarrow as pa

from seg_assets.commands.query import TextResult, as_text, call_interruptibly, translate_errors
from seg_assets.commands.versions import GivenAt, own_manifest, parse_at, versions_of
from seg_assets.config.project import Project
from seg_assets.core.errors import ConfigError
from seg_assets.lake import duck
from seg_assets.lake.changes import change_column, changed_rows
from seg_assets.lake.records import Manifest
from seg_assets.lake.table import LakeTable, schema_of


@dataclass(frozen=True)
class Comparison:
    """Two versions of a table."""

    table: LakeTable
    since: int | None
    """The earlier version's number. None stands for the time before the table's first."""
    at: int
    before: Manifest | None
    after: Manifest

    def rows(self, connection: duckdb.DuckDBPyConnection) -> duckdb.DuckDBPyRelation:
        return changed_rows(connection, self.table, self.before, self.after)


def comparison_of(
    project: Project, name: str, since: GivenAt | None = None, at: GivenAt | None = None
) -> Comparison:
    """The version `at`, by default the latest, and `since`, by default the one that it replaced."""
    versions, zone = versions_of(project, name), project.timezone
    later = versions.open(versions.latest if at is None else parse_at(at, zone))
    after = own_manifest(versions, later)
    if since is not None:
        earlier = versions.open(parse_at(since, zone))
    elif (number := versions.before(later.number)) is not None:
        earlier = versions.open(number)
    else:
        return Comparison(versions.table, None, later.number, None, after)
    if earlier.number > later.number:
        raise ConfigError(
            f"version {earlier.number} of {name} is later than version {later.number}. Swap them."
        )
    # The run that undid another tool's changes counted its own from the manifest too.
    before = earlier.manifest if since is None else None
    before = before or own_manifest(versions, earlier)
    return Comparison(versions.table, earlier.number, later.number, before, after)


def read_changes(project: Project, comparison: Comparison) -> pa.Table:
    """The rows that differ, with the column types that the later version has."""
    columns = comparison.after.columns
    schema = schema_of(((change_column(columns), "text"), *columns))
    with translate_errors(), closing(duck.connect(project.timezone)) as connection:
        rows: pa.Table = call_interruptibly(connection, comparison.rows(connection).to_arrow_table)
        return rows.rename_columns(schema.names).cast(schema)


@contextmanager
def changes_as_text(
    project: Project, comparison: Comparison, *, escape_formulas: bool = False
) -> Iterator[TextResult]:
    """The rows that differ, as a query's result. They are fetched lazily."""
    with closing(duck.connect(project.timezone)) as connection:
        with translate_errors():
            rows = comparison.rows(connection)
            result = as_text(connection, rows, escape_formulas=escape_formulas)
        yield result
