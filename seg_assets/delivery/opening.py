"""Open a table's target, and name the destination in any error."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from seg_assets.config.project import Project
from seg_assets.core.errors import ConfigError, LoadError, TransientError, blaming
from seg_assets.core.settings import expand
from seg_assets.destinations.connect import open_database
from seg_assets.destinations.ledger import is_ledger
from seg_assets.destinations.numbered import NumberedTables, created_at
from seg_assets.destinations.target import Target, split_name
from seg_assets.lake.records import Manifest
from seg_assets.lake.table import schema_of
from seg_assets.runtime.control import RunControl


@contextmanager
def target_of(
    project: Project, name: str, control: RunControl[Any], action: str = "using"
) -> Iterator[Target]:
    """Connect to a table's destination, and hold the lock that keeps other runs off its target.

    `action` starts the message of a failure.
    """
    project.check_variables(name)
    connection, table = project.destination(name)
    settings = project.connections[connection]
    try:
        with blaming("destination.connection"):
            url = expand(settings.url, project.environment)
            database = open_database(
                connection, url, settings.max_parallel, project.folder, settings.waits
            )
        lock_name = split_name(table)[1].casefold()
        with (
            closing(database),
            control.interrupted_by(database.interrupt),
            database.merge_lock(lock_name, control.sleep),
        ):
            target = Target.find(database, table)
            if target.exists and (
                created_at(database, target.name) or is_ledger(database, target.name)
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
        error_type = TransientError if isinstance(error, TransientError) else LoadError
        raise error_type(
            f"{action} the destination {connection} failed, and its table {table} is unchanged: "
            f"{error}"
        ) from None


def with_columns(target: Target, manifest: Manifest, delivered: Manifest | None = None) -> Target:
    """The target, with its columns matched to those of the manifest.

    Those whose type has grown since the manifest that was `delivered` are to be widened.
    """
    native = manifest.memo.get("types", {}).get(target.database.engine, {})
    before = {name.casefold(): kind for name, kind in (delivered or manifest).columns}
    retyped = [name for name, kind in manifest.columns if before.get(name.casefold(), kind) != kind]
    return target.with_columns(schema_of(manifest.columns), native, retyped)


def numbered_of(project: Project, target: Target) -> NumberedTables:
    """The target's numbered tables, which never take the name of another table's target."""
    others = (
        project.destination(n)[1] for n, settings in project.names.items() if settings.destination
    )
    return NumberedTables(target.database, target.name, [split_name(table)[1] for table in others])
