"""Assemble a project's assets, jobs, schedules and sensors, from its settings and its lake."""

from collections.abc import Collection, Sequence

import dagster as dg

from seg_assets.config.project import Project
from seg_assets.config.schedules import schedule_of
from seg_assets.orchestration.assets import StepBuilder
from seg_assets.orchestration.databases import as_loaded
from seg_assets.orchestration.jobs import (
    database_job,
    executor_for,
    load_job,
    load_schedule,
    transforms_job,
)
from seg_assets.orchestration.mirror_sensor import mirror_sensor
from seg_assets.orchestration.names import Names, identifier
from seg_assets.orchestration.s3 import S3
from seg_assets.orchestration.sensors import changes_sensor, databases_sensor, merge_sensor
from seg_assets.orchestration.specs import GetAssetSpec, prefix_parts, project_specs
from seg_assets.orchestration.step_groups import step_groups
from seg_assets.orchestration.transform_sensor import transforms_sensor

DEFAULT_NAME = "seg_assets"


def assemble(
    project: Project,
    *,
    name: str | None = None,
    key_prefix: str | Sequence[str] | None = None,
    group_name: str | None = None,
    get_asset_spec: GetAssetSpec | None = None,
    required_resource_keys: Collection[str] = (),
    s3: S3 = None,
) -> dg.Definitions:
    """Build a project's Dagster definitions.

    They have no executor and no resource, since those would apply to the user's other assets too.
    """
    op = name or identifier(dg.AssetKey([*prefix_parts(key_prefix), DEFAULT_NAME]))
    project = as_loaded(project, op)
    if not (project.names or project.databases):
        return dg.Definitions()
    specs = project_specs(project, key_prefix, group_name or name or DEFAULT_NAME, get_asset_spec)
    names = Names(op, {output: spec.key for output, spec in specs.items()})
    builder = StepBuilder(project, names, s3, required_resource_keys)
    by_key = {spec.key: spec for spec in specs.values()}
    steps = step_groups(project, names, by_key).items()
    return with_automation(builder, [builder.step(*step, by_key.__getitem__) for step in steps])


def with_automation(builder: StepBuilder, assets: Sequence[dg.AssetsDefinition]) -> dg.Definitions:
    """The definitions of these assets together with their jobs, schedules and sensors."""
    project, names, s3, tables = builder.project, builder.names, builder.s3, builder.project.tables
    specs = {spec.key: spec for step in assets for spec in step.specs}
    scheduled = [
        name
        for name in (*project.names, *project.databases)
        if schedule_of(project, name) is not None
    ]
    watched = [table for table in tables if project.is_watched(table)]
    jobs = {database: database_job(project, names, database) for database in project.databases}
    # A database's table has a job of its own only if something launches it alone.
    alone = (*project.written.tables, *project.transforms, *scheduled, *watched)
    jobs |= {name: load_job(builder, name) for name in dict.fromkeys(alone) if name not in jobs}
    merges = {
        table: jobs.get(table) or jobs[project.database_of(table) or ""]
        for table in project.names
        if names.has_segments(table)
    }
    versions = {t: specs[names.table(t)].code_version for t in project.transforms}
    transform_jobs = [transforms_job(project, names)] if project.transforms else []
    sensors = [merge_sensor(project, names, merges)] if merges else []
    sensors += [transforms_sensor(project, names, job, versions) for job in transform_jobs]
    sensors += [changes_sensor(project, names, table, jobs[table], s3) for table in watched]
    sensors.append(mirror_sensor(project, names, specs))
    sensors += [databases_sensor(project, names)] if project.databases else []
    return dg.Definitions(
        assets=assets,
        jobs=[*jobs.values(), *transform_jobs],
        schedules=[load_schedule(project, table, jobs[table]) for table in scheduled],
        sensors=sensors,
    )


def standalone(project: Project) -> dg.Definitions:
    """The definitions for a code location that holds nothing but this project.

    They set the executor, so that materialising an asset in the UI starts no further process.
    """
    return dg.Definitions.merge(assemble(project), dg.Definitions(executor=executor_for(project)))
