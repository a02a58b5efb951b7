"""Refuse a target that another table of the project merges into, however that one names it."""

from contextlib import suppress
from dataclasses import replace

from seg_assets.config.project import Project
from seg_assets.core.errors import ConfigError, SegAssetsError
from seg_assets.core.settings import expand
from seg_assets.destinations.catalog import overlapping_tables
from seg_assets.destinations.identity import is_same_target
from seg_assets.destinations.target import Target, split_name
from seg_assets.sql.urls import url_of


def refuse_a_shared_target(project: Project, name: str, target: Target) -> None:
    """Raise if another table's target is this one, or shares partitions with it.

    Another server is asked only if its table has the name of the target, a partition or a parent.
    """
    others = [
        other for other, settings in project.names.items() if settings.destination and other != name
    ]
    if not others:
        return
    relatives = overlapping_tables(target.database, target.name) if target.exists else []
    for other in others:
        connection, configured_name = project.destination(other)
        _, table = split_name(configured_name)
        for candidate in (target.name, *relatives):
            if candidate.table.casefold() == table.casefold() and _is_target(
                project, connection, configured_name, replace(target, name=candidate)
            ):
                relation = "is" if candidate == target.name else "shares its rows with"
                raise ConfigError(
                    f"{target.name} in {target.database.name} {relation} {configured_name} in "
                    f"{connection}, the destination of {other}, so each would overwrite the "
                    "other. Name another `table`.",
                    "destination",
                )


def _is_target(project: Project, connection: str, configured_name: str, target: Target) -> bool:
    """Whether the destination table `configured_name` of a connection is this target."""
    # The other server may be down, or have no URL on this machine. The merge then still refuses to
    # replace rows that it did not write.
    with suppress(SegAssetsError):
        url = url_of(connection, expand(project.connections[connection].url, project.environment))
        return is_same_target(target, connection, url, configured_name, project.folder)
    return False
