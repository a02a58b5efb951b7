"""Open a table's destination, and place its errors."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from seg_assets.config.project import Project
from seg_assets.core.errors import ConfigError, LoadError, TransientError, blaming
from seg_assets.core.settings import expand
from seg_assets.destinations.connect import open_database
from seg_assets.destinations.ledger import is_ledger
from seg_assets.destinations.numbered import Numbered, made_at
from seg_assets.destinations.target import Target, split_name
from seg_assets.lake.records import Manifest
from seg_assets.lake.table import schema_of
from seg_assets.runtime.control import RunControl


@contextmanager
def target_of(project: Project, name: str, control: RunControl[Any]) -> Iterator[Target]:
    """No other run merges into it meanwhile."""
    connection, table = project.destination(name)
    settings = project.connections[connection]
    try:
        with blaming("destination.connection"):
            url = expand(settings.url, project.environment)
            database = open_database(
                connection, url, settings.max_parallel, project.folder, settings.waits
            )
        bare = split_name(table)[1].casefold()
        with (
            closing(database),
            control.braking(database.interrupt),
            database.turn(bare, control.sleep),
        ):
            target = Target.find(database, table)
            if target.exists and (
                made_at(database, target.name) or is_ledger(database, target.name)
            ):
                raise ConfigError(
                    f"{target.name} in {connection} is a work table of another merge, which may "
                    "drop it. Name another `table`.",
                    "destination.table",
                )
            yield target
    except ConfigError:
        raise
    except LoadError as error:
        kind = TransientError if isinstance(error, TransientError) else LoadError
        raise kind(f"{table} in {connection} is as it was: {error}") from None


def with_columns(target: Target, manifest: Manifest) -> Target:
    native = manifest.memo.get("types", {}).get(target.database.engine, {})
    return target.with_columns(schema_of(manifest.columns), native)


def numbered_of(project: Project, target: Target) -> Numbered:
    others = (project.destination(n)[1] for n, own in project.names.items() if own.destination)
    return Numbered(target.database, target.name, [split_name(table)[1] for table in others])
