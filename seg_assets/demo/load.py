"""Load the demo through Dagster, on the instance that `seg-assets ui` then shows."""

from pathlib import Path

import dagster as dg

from seg_assets.commands.status import status
from seg_assets.config.loader import load_project
from seg_assets.core.errors import LoadError
from seg_assets.definitions import load_definitions
from seg_assets.demo.project import write_project
from seg_assets.orchestration.home import prepare_home
from seg_assets.orchestration.names import job_name
from seg_assets.pipeline.reports import TableStatus

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def run_demo(folder: Path) -> list[TableStatus]:
    project = load_project(write_project(folder))
    definitions = load_definitions(project)
    with dg.DagsterInstance.from_config(str(prepare_home(folder))) as instance:
        for table in project.select():
            job = definitions.resolve_job_def(job_name(table))
            result = job.execute_in_process(_QUIET, instance=instance, raise_on_error=False)
            if not result.success:
                raise LoadError(_why(result) or f"job {job.name} failed.")
    return status(project)


def _why(result: dg.ExecuteInProcessResult) -> str:
    failures = [event.step_failure_data for event in result.get_step_failure_events()]
    return "\n".join(f.user_failure_data.description or "" for f in failures if f.user_failure_data)
