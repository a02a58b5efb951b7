"""Decide from a job's earlier runs whether a sensor should launch it for pending changes.

Dagster's run keys are not used: each launches only once, so the changes of a failed run would never
be loaded. A run is tagged with a hash of its pending changes instead, and runs for the same changes
are launched at growing intervals.
"""

import hashlib
import json
import time
from collections.abc import Sequence
from itertools import takewhile

import dagster as dg

from seg_assets.config.project import Project
from seg_assets.lake.retention import LEASE_SECONDS, is_leased
from seg_assets.orchestration import dagster_internals, mirror_internals
from seg_assets.orchestration.dagster_internals import Backfill, StoredRun
from seg_assets.orchestration.names import Names
from seg_assets.pipeline.lake_tables import lake_table

CHANGES_TAG = "seg_assets/news"
BAD_FILES_TAG = "seg_assets/bad_files"
"""Marks a run that failed because of its files' contents, which a retry would not change."""
RETRY_SECONDS = (60, 120, 300, 900, 3600)
UNLISTED = {CHANGES_TAG: "unknown"}
"""The tags of a run that has to list the source itself, since the sensor's listing was too slow."""
UNLISTED_SECONDS = 300

_LAUNCHED = (
    dg.DagsterRunStatus.NOT_STARTED,
    dg.DagsterRunStatus.STARTING,
    dg.DagsterRunStatus.STARTED,
    dg.DagsterRunStatus.CANCELING,
)


def latest_run(instance: dg.DagsterInstance, asset: dg.AssetKey) -> StoredRun | None:
    """The run that last planned an asset."""
    return next((run for _, run in mirror_internals.planning_runs(instance, asset)), None)


def loading_run(
    instance: dg.DagsterInstance, project: Project, names: Names, table: str
) -> str | None:
    """The id of a run that is loading the table, or is queued to."""
    for asset in names.assets(table):
        for _, stored in mirror_internals.planning_runs(instance, asset):
            if is_alive(stored, project, table):
                return stored.run.run_id
    return None


def is_alive(stored: StoredRun, project: Project, table: str) -> bool:
    return not stored.run.is_finished and not _was_killed(stored, project, table)


def backfill_with(
    instance: dg.DagsterInstance, run: dg.DagsterRun, table: dg.AssetKey
) -> Backfill | None:
    """The backfill that launched a run, if that backfill includes the table."""
    backfill = dagster_internals.backfill_of(instance, run)
    return backfill if backfill and table in backfill.assets else None


def short_hash(values: Sequence[str | None]) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:16]


def reason_to_wait(
    instance: dg.DagsterInstance, job: str, tags: dict[str, str], since: int
) -> str | None:
    """Why not to launch a job again yet for the changes in `tags`, or None to launch it.

    Runs up to the storage id `since` do not count: they loaded these changes, which have recurred.
    """
    similar = dg.RunsFilter(job_name=job, tags=tags)
    runs = dagster_internals.newest_runs(instance, similar, limit=len(RETRY_SECONDS))
    if not (runs := [stored for stored in runs if stored.storage_id > since]):
        return None
    last = runs[0].run
    if BAD_FILES_TAG in last.tags:
        return f"Run {last.run_id} could not read these files. They are tried again on a change."
    if (seconds := RETRY_SECONDS[len(runs) - 1] - _age(runs[0])) > 0:
        return (
            f"Run {last.run_id} did not load these segments. They are tried again in "
            f"{seconds:.0f} s, or when something changes."
        )
    return None


def reason_to_wait_unlisted(instance: dg.DagsterInstance, job: str) -> str | None:
    """Why not to launch a run in place of a slow listing yet, or None to launch it.

    Such runs are spaced out, and further apart while they fail.
    """
    similar = dg.RunsFilter(job_name=job, tags=UNLISTED)
    if not (runs := dagster_internals.newest_runs(instance, similar, limit=len(RETRY_SECONDS))):
        return None
    failures = len(list(takewhile(_has_failed, runs)))
    pause = max([UNLISTED_SECONDS, *RETRY_SECONDS[:failures]])
    if (seconds := pause - _age(runs[0])) > 0:
        return f"The listing is too slow for a tick. A run will do it in {seconds:.0f} s."
    return None


def newest_storage_id(instance: dg.DagsterInstance, job: str) -> int:
    """The storage id of a job's newest run. As `since`, it leaves out every run so far."""
    runs = dagster_internals.newest_runs(instance, dg.RunsFilter(job_name=job), limit=1)
    return runs[0].storage_id if runs else 0


def _has_failed(stored: StoredRun) -> bool:
    """Whether a run failed, but not for a bad file, which must not delay later files."""
    return not stored.run.is_success and BAD_FILES_TAG not in stored.run.tags


def _was_killed(stored: StoredRun, project: Project, table: str) -> bool:
    """Whether a run died with its launcher. Unless it monitors runs, Dagster shows it started."""
    return (
        stored.run.status in _LAUNCHED
        and _age(stored) > LEASE_SECONDS
        and not is_leased(lake_table(project, table))
    )


def _age(stored: StoredRun) -> float:
    return time.time() - stored.updated_at
