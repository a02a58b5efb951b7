"""The sensor that recomputes transforms when their inputs or their SQL change.

It reads the lake and not Dagster's events, so it sees a new version of a table whoever published it
and however that run ended.

Its cursor holds, for each transform that was up to date, a hash of its SQL, its last failure and
the commits at that time, and the newest run. While the hash is the same, no table is opened. It
also holds each table's last version, and while that is the same, no Delta log is listed.
"""

import json
from collections.abc import Mapping
from functools import cache, partial

import dagster as dg

from seg_assets.commands.plan import pending_changes
from seg_assets.config.project import Project
from seg_assets.core.errors import ConfigError, SegAssetsError
from seg_assets.lake.retention import is_leased
from seg_assets.lake.state import failure_path
from seg_assets.orchestration import edits, run_history
from seg_assets.orchestration.graph_internals import Job
from seg_assets.orchestration.names import Names
from seg_assets.orchestration.sensors import FOLDER_SECONDS, SERVER_SECONDS, sensor
from seg_assets.pipeline.lake_tables import lake_table

_VERSIONS = "(versions)"


def transforms_sensor(
    project: Project, names: Names, job: Job, code_versions: Mapping[str, str | None]
) -> dg.SensorDefinition:
    order = [name for name in project.select() if name in project.transforms]

    def tick(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        instance, cursor = context.instance, json.loads(context.cursor or "{}")
        last_commit = cache(partial(_last_commit, project, cursor.setdefault(_VERSIONS, {})))
        tags: dict[str, str] = {}
        chosen: list[str] = []
        busy: set[str] = set()
        reasons: list[str] = []
        for name in order:
            inputs = project.upstream(name)
            if not all(table in chosen or last_commit(table) for table in inputs):
                continue
            # Before the pending changes, so that a commit in between is seen at the next tick.
            stamp = run_history.short_hash(
                [code_versions[name], _failed_at(project, name), *map(last_commit, (name, *inputs))]
            )
            last_stamp, since = cursor.get(name, (None, 0))
            try:
                changes = pending_changes(project, name)[1] if stamp != last_stamp else ()
            except SegAssetsError as error:
                reasons.append(str(error))
                continue
            if not changes and stamp != last_stamp:
                cursor[name] = (stamp, run_history.newest_storage_id(instance, job.name))
            input_is_chosen = any(table in chosen for table in inputs)
            if busy.intersection(inputs):
                busy.add(name)
            elif changes or input_is_chosen:
                tag = {_changes_tag(name): run_history.short_hash(changes)} if changes else {}
                if reason := _work_under_way(instance, project, names, name):
                    busy.add(name)
                elif not input_is_chosen:
                    reason = run_history.reason_to_wait(instance, job.name, tag, since)
                if reason:
                    reasons.append(f"{name}: {reason}")
                else:
                    chosen.append(name)
                    tags |= tag
        if not chosen:
            reason = "\n".join(reasons) or "No transform lags behind its published inputs."
            return dg.SensorResult(skip_reason=reason, cursor=json.dumps(cursor))
        request = dg.RunRequest(asset_selection=[names.table(name) for name in chosen], tags=tags)
        return dg.SensorResult([request], cursor=json.dumps(cursor))

    description = "Computes the transforms whose inputs or SQL changed, and those below them."
    return sensor(project, job.name, description, tick, _tick_seconds(project), [job])


def _changes_tag(name: str) -> str:
    """The run tag for one transform's changes, so that each is retried at its own pace.

    The transform's name is hashed, since it may be too long for a tag.
    """
    return f"{run_history.CHANGES_TAG}.{run_history.short_hash([name])}"


def _last_commit(project: Project, versions: dict[str, int], table: str) -> str | None:
    """A table's last version and its time, since a table that is made anew counts from 0 again."""
    if (last := lake_table(project, table).last_commit(versions.get(table))) is None:
        return None
    versions[table], modified = last
    # S3 gives a time in milliseconds in a listing, and in seconds for one file.
    return f"{versions[table]} {int(modified) if '://' in project.lake_uri else modified}"


def _failed_at(project: Project, name: str) -> str | None:
    """When a load last failed. That makes no commit, yet only a run clears it."""
    entry = lake_table(project, name).store.entry(failure_path("load"))
    return str(entry.modified) if entry else None


def _work_under_way(
    instance: dg.DagsterInstance, project: Project, names: Names, name: str
) -> str | None:
    """Which edit, run or backfill a transform has to wait for, as a reason to skip it."""
    if edits.is_edited(project, name):
        return "It waits, since it was edited."
    if run_id := run_history.loading_run(instance, project, names, name):
        return f"Run {run_id} is computing it."
    if is_leased(lake_table(project, name)):
        return "A run is using it."
    for table in project.upstream(name):
        if not (latest := run_history.latest_run(instance, names.table(table))):
            continue
        backfill = run_history.backfill_with(instance, latest.run, names.table(name))
        if backfill and backfill.in_progress:
            return f"Backfill {backfill.id} is about to compute it."
    return None


def _tick_seconds(project: Project) -> int:
    try:
        return SERVER_SECONDS if "://" in project.lake_uri else FOLDER_SECONDS
    except ConfigError:  # definitions load without the environment
        return SERVER_SECONDS
