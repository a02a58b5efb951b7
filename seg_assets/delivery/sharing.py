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
    """Another server is asked only if a table there has the name of the target or a relative."""
    others = [other for other, own in project.names.items() if own.destination and other != name]
    if not others:
        return
    relatives = overlapping_tables(target.database, target.name) if target.exists else []
    for other in others:
        connection, spelled = project.destination(other)
        _, table = split_name(spelled)
        for own in (target.name, *relatives):
            if own.table.casefold() == table.casefold() and _is_at(
                project, connection, spelled, replace(target, name=own)
            ):
                relation = "is" if own == target.name else "shares its rows with"
                raise ConfigError(
                    f"{target.name} in {target.database.name} {relation} {spelled} in "
                    f"{connection}, the destination of {other}, so each would overwrite the "
                    "other. Name another `table`.",
                    "destination",
                )


def _is_at(project: Project, connection: str, spelled: str, target: Target) -> bool:
    # The other server may be down, or have no URL on this machine. The merge then still refuses to
    # replace rows that it did not write.
    with suppress(SegAssetsError):
        url = url_of(connection, expand(project.connections[connection].url, project.environment))
        return is_same_target(target, connection, url, spelled, project.folder)
    return False
