"""Reference values from another table of the project, or from a file."""

from contextlib import closing

from seg_assets.config.project import Project
from seg_assets.core.errors import ConfigError, LoadError, match_name
from seg_assets.core.s3 import S3Access
from seg_assets.core.slices import Value
from seg_assets.pipeline.lake_tables import lake_table
from seg_assets.sources.files.names import format_of
from seg_assets.sources.files.settings import FileSource
from seg_assets.sql.dialect import DUCKDB


def reference_values(
    project: Project, asking: str, s3: S3Access | None, name: str, column: str
) -> list[Value | None] | None:
    """The column's distinct values, or None if `name` is a table of the source."""
    if name in project.upstream(asking):
        return _from_table(project, asking, name, column)
    return _from_file(project, s3, name, column) if format_of(name) else None


def _from_table(project: Project, asking: str, name: str, column: str) -> list[Value | None]:
    from seg_assets.lake import duck  # late: most runs need no DuckDB

    table = lake_table(project, name)
    if (live := table.live()) is None:
        raise LoadError(
            f"{asking} takes its values from {name}, which is not published yet. "
            f"Load that first: seg-assets run {name}"
        )
    quoted = DUCKDB.quote(match_name(column, live.schema.names, f"column of {name} named"))
    with closing(duck.connect(project.timezone)) as connection:
        duck.attach(connection, name, table, live.schema, live.paths)
        found = connection.sql(f"SELECT DISTINCT {quoted} FROM {DUCKDB.quote(name)}")
        return list(found.to_arrow_table()[0].to_pylist())


def _from_file(project: Project, s3: S3Access | None, path: str, column: str) -> list[Value | None]:
    """Text stays text, and the key that it is compared with decides its type."""
    from seg_assets.sources.files.location import locate  # late: most runs read no file
    from seg_assets.sources.files.pieces import Piece

    source = FileSource(path=path)
    location = locate(source, None, project.folder, project.lake_uri, s3, project.environment)
    values: set[Value | None] = set()
    with closing(location.folder):
        if not (files := location.list()[0]):
            raise ConfigError(f"there is no file {path}. Correct `object`.")
        for file in files:
            with Piece(file).opened(location.folder, source.options) as (chunks, _):
                for table in (chunk.table for chunk in chunks() if chunk.table.num_columns):
                    name = match_name(column, table.column_names, f"column of {file.name} named")
                    values.update(table[name].unique().to_pylist())
    return list(values)
