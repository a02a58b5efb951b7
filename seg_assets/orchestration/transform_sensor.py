"""The sensor that keeps transforms up with their inputs and their SQL.

It asks the lake and not Dagster's events, so it follows a table whoever published it and however
that run ended. Its cursor holds, for each transform that was found current, a stamp of what it
was then and the newest run at that time. While the stamp is the same, no table is opened.
It also holds each table's last version, and while that is the same, no log is listed.
"""

import json
from collections.abc import Mapping
from functools import cache, partial

import dagster as dg

from seg_assets.commands.plan import pending_changes
from seg_assets.config.project import Project
from seg_assets.core.errors import ConfigError, SegAssetsError
from seg_assets.lake.retention import is_leased
from seg_assets.orchestration import run_history
from seg_assets.orchestration.jobs import Job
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
        commit = cache(partial(_last_commit, project, cursor.setdefault(_VERSIONS, {})))
        tags: dict[str, str] = {}
        chosen: list[str] = []
        busy: set[str] = set()
        reasons: list[str] = []
        for name in order:
            inputs = project.upstream(name)
            if not all(table in chosen or commit(table) for table in inputs):
                continue
            # Before the news, so that a commit between the two is seen at the next tick.
            stamp = run_history.digest([code_versions[name], *map(commit, (name, *inputs))])
            known, since = cursor.get(name, (None, 0))
            try:
                changes = pending_changes(project, name)[1] if stamp != known else ()
            except SegAssetsError as error:
                reasons.append(str(error))
                continue
            if not changes and stamp != known:
                cursor[name] = (stamp, run_history.newest_attempt(instance, job.name))
            follows = any(table in chosen for table in inputs)
            if busy.intersection(inputs):
                busy.add(name)
            elif changes or follows:
                tag = {_news_tag(name): run_history.digest(changes)} if changes else {}
                if reason := _work_under_way(instance, project, names, name):
                    busy.add(name)
                elif not follows:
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
    return sensor(job.name, description, tick, _seconds_between_looks(project), [job])


def _news_tag(name: str) -> str:
    """One for each transform, so that each is retried at its own pace. A name may be too long."""
    return f"{run_history.NEWS_TAG}.{run_history.digest([name])}"


def _last_commit(project: Project, versions: dict[str, int], table: str) -> str | None:
    """With its time, since a table that is loaded afresh numbers its commits from 0 again."""
    if (last := lake_table(project, table).last_commit(versions.get(table))) is None:
        return None
    versions[table], modified = last
    # S3 gives a time in milliseconds in a listing, and in seconds for one file.
    return f"{versions[table]} {int(modified) if '://' in project.lake_uri else modified}"


def _work_under_way(
    instance: dg.DagsterInstance, project: Project, names: Names, name: str
) -> str | None:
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


def _seconds_between_looks(project: Project) -> int:
    try:
        return SERVER_SECONDS if "://" in project.lake_uri else FOLDER_SECONDS
    except ConfigError:  # definitions load without the environment
        return SERVER_SECONDS
