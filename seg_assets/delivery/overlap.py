"""Refuse a target that the project reads from, whatever connection or spelling leads to it."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from seg_assets.config.project import Project
from seg_assets.core.errors import ConfigError, LoadError, SegAssetsError
from seg_assets.core.settings import expand
from seg_assets.destinations.database import Name
from seg_assets.destinations.identity import is_same_table
from seg_assets.destinations.target import Target
from seg_assets.sources.database.settings import DatabaseSource
from seg_assets.sql.parsing import tables_read
from seg_assets.sql.urls import url_of


def refuse_a_source(project: Project, name: str, target: Target) -> None:
    """A source is asked only if it names the target, or a namesake of a view on the target."""
    for reader, table in project.tables.items():
        source = table.source
        if not isinstance(source, DatabaseSource):
            continue
        for schema, alike in _suspects(source, target):
            # Another table's source may be down, or have no URL on this machine.
            with suppress(*[SegAssetsError] * (reader != name)):
                if _is_at(project, source.connection, schema, replace(target, name=alike)):
                    break
        else:
            continue
        raise ConfigError(
            f"{target.name} in {target.database.name} is the source of {reader}, and a merge "
            "would replace its rows. Name another `table`.",
            "destination",
        )


def _is_at(project: Project, connection: str, schema: str, target: Target) -> bool:
    url = expand(project.connections[connection].url, project.environment)
    try:
        return is_same_table(target, connection, url_of(connection, url), schema, project.folder)
    except LoadError as error:
        raise type(error)(f"cannot tell whether it is the source as well: {error}") from None


def _suspects(source: DatabaseSource, target: Target) -> Iterator[tuple[str, Name]]:
    """The source's schema, and what the destination has by a name that the source reads."""
    given = filter(None, (source.table, source.join.table if source.join else None))
    data_files = (own.rpartition(".") for own in given)
    named = [(schema.strip('"`[]'), table.strip('"`[]')) for schema, _, table in data_files]
    for schema, table in dict.fromkeys(named + tables_read(source.query or "")):
        if table.casefold() == target.name.table.casefold():
            yield schema, target.name
        # The source's default schema need not be the destination's.
        for own in {schema, schema or target.name.schema or ""}:
            if view := _view_on(target, own, table, set()):
                yield schema, view


def _view_on(target: Target, schema: str, table: str, seen: set[Name]) -> Name | None:
    """The destination's view of this name, if it reads the target, through other views or not."""
    database = target.database
    if (view := database.find_view(schema, table)) is None or view in seen:
        return None
    seen.add(view)
    default = database.connection.dialect.default_schema_name
    wanted = str(Name(target.name.schema or default, target.name.table)).casefold()
    for own, name in tables_read(database.definition(view)):
        is_target = str(Name(own or default, name)).casefold() == wanted
        if is_target or _view_on(target, own, name, seen):
            return view
    return None
