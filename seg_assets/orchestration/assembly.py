"""Put a project's assets, jobs, schedules and sensors together, from its settings alone."""

import dagster as dg

from seg_assets.config.project import Project
from seg_assets.core.partitions import DynamicKeys
from seg_assets.engine.status import partitions
from seg_assets.orchestration.assets import project_assets
from seg_assets.orchestration.jobs import load_job, load_schedule
from seg_assets.orchestration.s3 import S3
from seg_assets.orchestration.sensors import freshness_sensor, keys_sensor, merge_sensor

DEFAULT_NAME = "seg_assets"


def assemble(project: Project, name: str = DEFAULT_NAME, s3: S3 = None) -> dg.Definitions:
    """Sets no executor and no resource, since those would apply to the user's own assets too."""
    tables = project.tables
    if not tables:
        return dg.Definitions()
    keys = {table: partitions(project, table) for table in tables}
    jobs = {table: load_job(table) for table in tables}
    scheduled = [table for table in tables if tables[table].schedule is not None]
    watched = [table for table in tables if keys[table] == DynamicKeys(watched=True)]
    expected = [table for table in tables if tables[table].expect_every is not None]
    return dg.Definitions(
        assets=[project_assets(project, keys, name, s3)],
        jobs=list(jobs.values()),
        schedules=[load_schedule(project, table, jobs[table]) for table in scheduled],
        sensors=[
            merge_sensor(project, jobs, name),
            *(keys_sensor(project, table, jobs[table], name, s3) for table in watched),
            *([freshness_sensor(project, expected, name)] if expected else []),
        ],
    )


def standalone(project: Project) -> dg.Definitions:
    """For a code location that holds nothing else. A click on an asset then starts no process."""
    return dg.Definitions.merge(assemble(project), dg.Definitions(executor=dg.in_process_executor))
