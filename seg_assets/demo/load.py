"""Load the demo through Dagster, on the instance that `seg-assets ui` then shows."""

from pathlib import Path

import dagster as dg

from seg_assets.commands.status import status
from seg_assets.config.loader import load_project
from seg_assets.core.errors import LoadError
from seg_assets.definitions import load_definitions
from seg_assets.demo.project import write_project
from seg_assets.orchestration import dagster_internals
from seg_assets.orchestration.home import prepare_home
from seg_assets.orchestration.names import job_name
from seg_assets.pipeline.reports import TableStatus

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def run_demo(folder: Path) -> list[TableStatus]:
    project = load_project(write_project(folder))
    definitions = load_definitions(project)
    with dagster_internals.open_instance(prepare_home(folder)) as instance:
        for table in project.select():
            job = job_name(dg.AssetKey(table))
            if error := dagster_internals.execute_job(definitions, job, instance, _QUIET):
                raise LoadError(error)
    return status(project)
