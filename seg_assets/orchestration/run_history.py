"""What earlier runs say about launching a job for some news.

Run keys are not used, since a used one would hide the news of a failed run for good. A run is
tagged with a hash of its news instead, and the same news is launched again ever more rarely.
"""

import hashlib
import json
import time
from collections.abc import Sequence
from itertools import takewhile

import dagster as dg

from seg_assets.config.project import Project
from seg_assets.lake.retention import LEASE_SECONDS, is_leased
from seg_assets.orchestration import dagster_internals
from seg_assets.orchestration.dagster_internals import Backfill, StoredRun
from seg_assets.orchestration.names import Names
from seg_assets.pipeline.lake_tables import lake_table

NEWS_TAG = "seg_assets/news"
BAD_FILES_TAG = "seg_assets/bad_files"
"""On a run that failed because of what is in its files, which another try would not change."""
RETRY_SECONDS = (60, 120, 300, 900, 3600)
UNLISTED = {NEWS_TAG: "unknown"}
"""The tags of a run that has to find the news itself, since the sensor's listing was too slow."""
UNLISTED_SECONDS = 300

_LAUNCHED = (
    dg.DagsterRunStatus.STARTING,
    dg.DagsterRunStatus.STARTED,
    dg.DagsterRunStatus.CANCELING,
)


def latest_run(instance: dg.DagsterInstance, asset: dg.AssetKey) -> StoredRun | None:
    """The run that last planned or materialised an asset."""
    run_id = dagster_internals.latest_run_ids(instance, [asset]).get(asset)
    return dagster_internals.run_by_id(instance, run_id) if run_id else None


def loading_run(
    instance: dg.DagsterInstance, project: Project, names: Names, table: str
) -> str | None:
    """The id of a run that is at work on the table, or is waiting to be."""
    for asset in [
        names.table(table),
        *([names.segments(table)] if names.has_segments(table) else []),
    ]:
        latest = latest_run(instance, asset)
        if latest and not latest.run.is_finished and not _was_killed(latest, project, table):
            return latest.run.run_id
    return None


def backfill_with(
    instance: dg.DagsterInstance, run: dg.DagsterRun, table: dg.AssetKey
) -> Backfill | None:
    """The backfill that launched a run, if that backfill includes the table."""
    backfill = dagster_internals.backfill_of(instance, run)
    return backfill if backfill and table in backfill.assets else None


def digest(news: Sequence[str | None]) -> str:
    return hashlib.sha256(json.dumps(news).encode()).hexdigest()[:16]


def reason_to_wait(
    instance: dg.DagsterInstance, job: str, tags: dict[str, str], since: int
) -> str | None:
    """Runs from before `since` do not count: their news was dealt with, and has come again."""
    same = dg.RunsFilter(job_name=job, tags=tags)
    runs = dagster_internals.newest_runs(instance, same, limit=len(RETRY_SECONDS))
    if not (runs := [run for run in runs if run.storage_id > since]):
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
    """Spaces out the runs that stand in for a slow listing, and more so while they fail."""
    same = dg.RunsFilter(job_name=job, tags=UNLISTED)
    if not (runs := dagster_internals.newest_runs(instance, same, limit=len(RETRY_SECONDS))):
        return None
    failures = len(list(takewhile(_has_failed, runs)))
    pause = max([UNLISTED_SECONDS, *RETRY_SECONDS[:failures]])
    if (seconds := pause - _age(runs[0])) > 0:
        return f"The listing is too slow for a tick. A run will do it in {seconds:.0f} s."
    return None


def newest_attempt(instance: dg.DagsterInstance, job: str) -> int:
    """The `since` that leaves out every run so far."""
    runs = dagster_internals.newest_runs(instance, dg.RunsFilter(job_name=job), limit=1)
    return runs[0].storage_id if runs else 0


def _has_failed(stored: StoredRun) -> bool:
    """A bad file does not count, since it must not delay the files that come after it."""
    return not stored.run.is_success and BAD_FILES_TAG not in stored.run.tags


def _was_killed(stored: StoredRun, project: Project, table: str) -> bool:
    """Without run monitoring, Dagster shows a run that died with its launcher as started."""
    return (
        stored.run.status in _LAUNCHED
        and _age(stored) > LEASE_SECONDS
        and not is_leased(lake_table(project, table))
    )


def _age(stored: StoredRun) -> float:
    return time.time() - stored.updated_at
