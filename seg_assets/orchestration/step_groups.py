"""Decide which of a project's tables share a Dagster step.

Dagster holds back only whole steps, and its default executor starts a process for each. So what is
below another asset gets a step of its own, and the other tables of a connection share one, in which
they are read at one instant.
"""

from collections.abc import Mapping

import dagster as dg

from seg_assets.config.project import Project
from seg_assets.orchestration.names import Names, identifier


def step_groups(
    project: Project, names: Names, specs: Mapping[dg.AssetKey, dg.AssetSpec]
) -> dict[str, list[str]]:
    """What each step loads, by its name. The first has the project's name."""
    groups: dict[tuple[str, ...], list[str]] = {}
    in_order = (*project.written.tables, *project.databases, *project.tables, *project.transforms)
    for table in dict.fromkeys(in_order):
        groups.setdefault(_group_of(project, names, specs, table), []).append(table)
    steps: dict[str, list[str]] = {}
    for group, tables in groups.items():
        name = identifier(dg.AssetKey([names.op, group[1]])) if steps else names.op
        while name in steps:
            name += "_"
        steps[name] = tables
    return steps


def _group_of(
    project: Project, names: Names, specs: Mapping[dg.AssetKey, dg.AssetSpec], table: str
) -> tuple[str, ...]:
    """What the tables of one step have in common. Its second part names the step."""
    if table in project.transforms:
        return ("table", table)
    if table in project.databases:
        return ("connection", project.databases[table].connection)
    connection = project.tables[table].source.connection or "local"
    if upstream := sorted(project.upstream(table)):
        return ("below", f"{connection}_below_{upstream[0]}", connection, *upstream)
    own = set(names.assets(table))
    is_below = any(dep.asset_key not in own for key in own for dep in specs[key].deps)
    # One instant comes first. Dagster itself splits a step that has to run both before and after
    # a user's asset.
    if is_below and not project.kind(table).shares_snapshot:
        return ("table", table)
    return ("connection", connection)
