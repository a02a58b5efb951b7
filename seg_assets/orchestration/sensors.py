"""Sensors: the merge that follows picked partitions, new keys, and freshness.

They are on by default, and the only work that they launch is job `load_X`.
"""

import hashlib
import json
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import dagster as dg

from seg_assets.config.project import Project
from seg_assets.core.errors import SegAssetsError
from seg_assets.core.secrets import redact
from seg_assets.engine.plan import news
from seg_assets.engine.status import status
from seg_assets.orchestration.checks import freshness
from seg_assets.orchestration.jobs import Job
from seg_assets.orchestration.names import job_name, segments_key, table_key
from seg_assets.orchestration.partitions import register_keys

MERGE_SECONDS = 5
WATCH_SECONDS = 60
RETRY_SECONDS = 3600
NEW_KEYS_TAG = "seg_assets/new_keys"

Tick = Callable[[dg.SensorEvaluationContext], dg.SensorResult]


def merge_sensor(project: Project, jobs: Mapping[str, Job], name: str) -> dg.SensorDefinition:
    """The cursor holds, for each table, the last run on its segments that needs nothing more."""

    def tick(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        seen = json.loads(context.cursor or "{}")
        latest = _latest_runs(context.instance, [segments_key(table) for table in jobs])
        requests = []
        for table in jobs:
            run_id = latest.get(segments_key(table))
            if run_id is None or run_id == seen.get(table):
                continue
            run = context.instance.get_run_record_by_id(run_id)
            if run and _is_under_way(context.instance, table, run):
                continue
            seen[table] = run_id
            if run and _wants_merge(context.instance, project, table, run.dagster_run):
                config = {"ops": {name: {"config": {"waiting_only": True}}}}
                requests.append(dg.RunRequest(job_name=job_name(table), run_config=config))
        reason = None if requests else "No segments are ready to be merged."
        return dg.SensorResult(requests, skip_reason=reason, cursor=json.dumps(seen))

    description = "Merges a table after partitions of its segments were materialised."
    return _sensor(f"{name}_merge", description, tick, MERGE_SECONDS, list(jobs.values()))


def keys_sensor(project: Project, table: str, job: Job) -> dg.SensorDefinition:
    """Uses no run key, since a used one would hide the keys of a failed run for good."""

    def tick(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        instance = context.instance
        if (run := _latest_run(instance, table_key(table))) and not run.dagster_run.is_finished:
            return dg.SensorResult(skip_reason=f"Run {run.dagster_run.run_id} is loading {table}.")
        keys, unloaded = news(project, table)
        register_keys(instance, table, keys)
        if not unloaded:
            return dg.SensorResult(skip_reason=f"All {len(keys):,} segments are loaded.")
        tags = {NEW_KEYS_TAG: hashlib.sha256(json.dumps(unloaded).encode()).hexdigest()[:16]}
        same = dg.RunsFilter(job_name=job_name(table), tags=tags)
        for attempt in instance.get_run_records(same, limit=1):
            age = time.time() - attempt.update_timestamp.timestamp()
            if not attempt.dagster_run.is_success and age < RETRY_SECONDS:
                return dg.SensorResult(
                    skip_reason=f"Run {attempt.dagster_run.run_id} did not load these segments. "
                    "They are tried again an hour after it, or when new ones come."
                )
        return dg.SensorResult([dg.RunRequest(tags=tags)])

    description = f"Adds partitions for the new segments of `{table}`, and loads them."
    return _sensor(f"{job_name(table)}_sensor", description, tick, WATCH_SECONDS, [job])


def freshness_sensor(project: Project, tables: Sequence[str], name: str) -> dg.SensorDefinition:
    """A table goes stale by nothing happening, so no run would tell. Reports only changes."""

    def tick(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        told = json.loads(context.cursor or "{}")
        found = {table.name: freshness(table) for table in status(project, tables)}
        return dg.SensorResult(
            asset_events=[c for table, c in found.items() if c.description != told.get(table)],
            cursor=json.dumps({table: check.description for table, check in found.items()}),
        )

    description = "Fails a table's freshness check when its last merge is older than expected."
    return _sensor(f"{name}_freshness", description, tick, WATCH_SECONDS, None)


def _sensor(
    name: str, description: str, tick: Tick, seconds: int, jobs: list[Job] | None
) -> dg.SensorDefinition:
    def evaluate(context: dg.SensorEvaluationContext) -> Any:
        try:
            return tick(context)
        except SegAssetsError as error:
            context.log.warning(str(error))
            return dg.SkipReason(str(error))
        except Exception as error:
            raise dg.Failure(redact("".join(traceback.format_exception(error)))) from None

    return dg.SensorDefinition(
        name,
        evaluation_fn=evaluate,
        description=description,
        jobs=jobs,
        minimum_interval_seconds=seconds,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )


def _latest_runs(
    instance: dg.DagsterInstance, assets: Sequence[dg.AssetKey]
) -> dict[dg.AssetKey, str | None]:
    """The id of the run that last planned or materialised each asset."""
    entries = [record.asset_entry for record in instance.get_asset_records(assets)]
    return {entry.asset_key: entry.last_run_id for entry in entries}


def _latest_run(instance: dg.DagsterInstance, asset: dg.AssetKey) -> dg.RunRecord | None:
    run_id = _latest_runs(instance, [asset]).get(asset)
    return instance.get_run_record_by_id(run_id) if run_id else None


def _is_under_way(instance: dg.DagsterInstance, table: str, reading: dg.RunRecord) -> bool:
    """Whether the segments are still being read, or a later run is about to merge them."""
    if not reading.dagster_run.is_finished:
        return True
    merge = _latest_run(instance, table_key(table))
    return bool(
        merge and merge.storage_id > reading.storage_id and not merge.dagster_run.is_finished
    )


def _wants_merge(
    instance: dg.DagsterInstance, project: Project, table: str, reading: dg.DagsterRun
) -> bool:
    """A failed segment blocks the merge, and a backfill that includes the table does its own."""
    if not reading.is_success:
        return False
    backfill_id = reading.tags.get("dagster/backfill")
    backfill = instance.get_backfill(backfill_id) if backfill_id else None
    if backfill and table_key(table) in (backfill.asset_selection or ()):
        return False
    return status(project, [table])[0].picked_at is not None
