"""Everything that we use of Dagster beyond its public API.

That API is the names that `dagster` exports, their members that are marked `@public`, and the
documented metadata keys. Any release may change the rest. So each use is here or in
`graph_internals`, with a test in `test_dagster_internals.py`, `test_mirror.py` or `test_edits.py`,
and `pyproject.toml` caps Dagster at the newest release that passed.
"""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dagster as dg
from dagster._core.definitions.definitions_load_context import (
    DefinitionsLoadContext,
    DefinitionsLoadType,
)
from dagster._core.events import AssetMaterializationPlannedData

StepContext = dg.AssetExecutionContext | dg.OpExecutionContext

NO_MATERIALIZATION = {"__source_asset_observation__": True}
"""The metadata of an output for which Dagster logs no materialisation."""
DEV_WARNING_FILTER = "ignore:Function `dev_command`"
"""For `python -W`: hides the advice of `dagster dev` to use `dg dev`."""
RECORDED_JOB = "recorded_from_the_lake"
"""The name under which the outcome of a load that Dagster did not run is recorded."""

_BACKFILL_TAG = "dagster/backfill"
_RETRY_TAG = "dagster/retry_strategy"
_DATA_VERSION_TAG = "dagster/data_version"
_USER_PROVIDED_TAG = "dagster/data_version_is_user_provided"
_INPUT_EVENT_TAG = "dagster/input_event_pointer"
_CODE_VERSION_TAG = "dagster/code_version"
_INPUT_VERSION_TAG = "dagster/input_data_version"
_SENSOR_TAG = "dagster/sensor_name"
_NO_RETRY = {"dagster/max_retries": "0"}
_NONE = "NULL"
_PLANS_SEEN = 20


# Definitions


def variable_name(variable: dg.EnvVar) -> str:
    return variable.env_var_name


def keys_by_output(assets: dg.AssetsDefinition) -> Mapping[str, dg.AssetKey]:
    """The key of each output's asset, including those that a run has not selected."""
    return assets.node_keys_by_output_name


def has_window(windows: dg.TimeWindowPartitionsDefinition, key: str) -> bool:
    """Whether a time window is a partition by now. Faster than listing every key."""
    return windows.has_partition_key(key)


def is_first_load() -> bool:
    """Whether Dagster is loading a code location, as opposed to loading it again for a run."""
    context = DefinitionsLoadContext
    return context.is_set() and context.get().load_type == DefinitionsLoadType.INITIALIZATION


def note_for_runs(key: str, value: str) -> None:
    """Have Dagster store a value with each run of the code location that is being loaded."""
    DefinitionsLoadContext.get().add_to_pending_reconstruction_metadata(key, value)


def noted_at_load(key: str) -> str | None:
    """In a run's process, the value that `note_for_runs` was given."""
    if not DefinitionsLoadContext.is_set() or is_first_load():
        return None
    return DefinitionsLoadContext.get().reconstruction_metadata.get(key)


# Runs


@dataclass(frozen=True)
class StoredRun:
    """A Dagster run, with what the instance's run storage knows about it."""

    run: dg.DagsterRun
    storage_id: int
    """Grows with each new run."""
    started_at: float | None
    updated_at: float


@dataclass(frozen=True)
class Backfill:
    """A Dagster backfill of assets."""

    id: str
    assets: Sequence[dg.AssetKey]
    in_progress: bool


def current_run_id(context: StepContext) -> str:
    return context.run.run_id


def run_by_id(instance: dg.DagsterInstance, run_id: str) -> StoredRun | None:
    record = instance.get_run_record_by_id(run_id)
    return _stored_run(record) if record else None


def newest_runs(instance: dg.DagsterInstance, which: dg.RunsFilter, limit: int) -> list[StoredRun]:
    """The runs that match a filter, newest first."""
    return [_stored_run(record) for record in instance.get_run_records(which, limit=limit)]


def backfill_of(instance: dg.DagsterInstance, run: dg.DagsterRun) -> Backfill | None:
    """The backfill that launched a run, if one did."""
    backfill_id = run.tags.get(_BACKFILL_TAG)
    if not backfill_id or not (backfill := instance.get_backfill(backfill_id)):
        return None
    return Backfill(
        backfill_id, backfill.asset_selection or (), backfill.status.value == "REQUESTED"
    )


def tag_current_run(context: StepContext, tags: Mapping[str, str]) -> None:
    context.instance.add_run_tags(current_run_id(context), tags)


def retry_failed_assets(context: StepContext) -> None:
    """Have an automatic retry of this run start from its failed assets, not its failed steps."""
    if _RETRY_TAG not in context.run.tags:
        tag_current_run(context, {_RETRY_TAG: "FROM_ASSET_FAILURE"})


def sensor_log(context: dg.SensorEvaluationContext) -> logging.Logger:
    return context.log


def open_instance(home: Path) -> dg.DagsterInstance:
    """The instance in a folder, whatever `DAGSTER_HOME` says."""
    return dg.DagsterInstance.from_config(str(home))


def execute_job(
    definitions: dg.Definitions,
    name: str,
    instance: dg.DagsterInstance,
    run_config: Mapping[str, Any],
) -> str | None:
    """Run a job in this process. Returns why it failed, or None if it succeeded."""
    job = definitions.resolve_job_def(name)
    result = job.execute_in_process(run_config, instance=instance, raise_on_error=False)
    if result.success:
        return None
    failures = [e.step_failure_data.user_failure_data for e in result.get_step_failure_events()]
    return "\n".join(f.description or "" for f in failures if f) or f"job {name} failed."


def _stored_run(record: dg.RunRecord) -> StoredRun:
    updated_at = record.update_timestamp.timestamp()
    return StoredRun(record.dagster_run, record.storage_id, record.start_time, updated_at)


# Asset events


def data_version_tags(version: str | None) -> dict[str, str]:
    """The tags that give an `AssetMaterialization` a data version, for which it has no argument."""
    return {_DATA_VERSION_TAG: version or "", _USER_PROVIDED_TAG: "true"}


def partition_versions(
    instance: dg.DagsterInstance, asset: dg.AssetKey, partitions: dg.PartitionsDefinition
) -> dict[str, str]:
    """The data version of each materialised partition that Dagster does not show as failed."""
    tags = instance.event_log_storage.get_latest_tags_by_partition(
        asset, dg.DagsterEventType.ASSET_MATERIALIZATION, [_DATA_VERSION_TAG]
    )
    states = instance.get_status_by_partition(asset, list(tags), partitions) or {}
    return {
        key: partition_tags[_DATA_VERSION_TAG]
        for key, partition_tags in tags.items()
        if states.get(key) != dg.AssetPartitionStatus.FAILED
    }


def latest_input_tags(instance: dg.DagsterInstance, upstream: dg.AssetKey) -> dict[str, str]:
    """The tags that mark a materialisation as made from the latest one of `upstream`.

    Dagster notes a step's inputs before the step starts. Without these tags, it would show an
    asset as stale whose upstream partitions were logged by the same step.
    """
    latest = instance.fetch_materializations(upstream, limit=1).records
    tag = f"{_INPUT_EVENT_TAG}/{upstream.to_user_string()}"
    return {tag: str(latest[0].storage_id)} if latest else {}


def plan_partitions(context: StepContext, asset: dg.AssetKey, messages: Mapping[str, str]) -> None:
    """Add partitions to those that the current run has planned, each with a line for its log.

    Dagster shows a partition as failed if a failed run planned it and did not materialise it. An
    unpartitioned run plans none, and there is no call to plan one, so each event is a changed
    copy of one that the run has logged.
    """
    instance, run_id = context.instance, current_run_id(context)
    planned = instance.get_records_for_run(
        run_id, of_type=dg.DagsterEventType.ASSET_MATERIALIZATION_PLANNED, limit=1
    )
    for record in planned.records:
        original = record.event_log_entry.get_dagster_event()
        for key, message in messages.items():
            data = original.asset_materialization_planned_data._replace(
                asset_key=asset, partition=key, partitions_subset=None
            )
            event = original._replace(event_specific_data=data, message=message)
            instance.report_dagster_event(event, run_id)


# The mirror


@dataclass(frozen=True)
class Materialised:
    """The latest materialisation of an asset."""

    storage_id: int
    at: float
    tags: Mapping[str, str]

    @property
    def version(self) -> str | None:
        return self.tags.get(_DATA_VERSION_TAG)


@dataclass(frozen=True)
class LatestCheck:
    """The latest execution of a check. It has no evaluation if its run has not got that far."""

    id: int
    run_id: str
    at: float
    evaluation: dg.AssetCheckEvaluation | None


def latest_events(
    instance: dg.DagsterInstance, assets: Sequence[dg.AssetKey]
) -> dict[dg.AssetKey, tuple[str | None, int | None]]:
    """For each asset, the run that last planned or materialised it, and its last materialisation.

    After a materialisation with no run, the run's id is empty.
    """
    entries = (record.asset_entry for record in instance.get_asset_records(assets))
    return {e.asset_key: (e.last_run_id, e.last_materialization_storage_id) for e in entries}


def latest_materialisation(instance: dg.DagsterInstance, asset: dg.AssetKey) -> Materialised | None:
    for record in instance.fetch_materializations(asset, limit=1).records:
        assert record.asset_materialization
        tags = record.asset_materialization.tags or {}
        return Materialised(record.storage_id, record.timestamp, tags)
    return None


def latest_checks(
    instance: dg.DagsterInstance, checks: Sequence[dg.AssetCheckKey]
) -> dict[dg.AssetCheckKey, LatestCheck]:
    found = {}
    records = instance.event_log_storage.get_latest_asset_check_execution_by_key(checks)
    for key, record in records.items():
        evaluation = None if record.status.value == "PLANNED" else record.evaluation
        at = record.event.timestamp if record.event else record.create_timestamp
        found[key] = LatestCheck(record.id, record.run_id, at, evaluation)
    return found


def planning_runs(instance: dg.DagsterInstance, asset: dg.AssetKey) -> list[tuple[int, StoredRun]]:
    """The runs that planned an asset lately, the last first, each with the id of that event."""
    planned = dg.EventRecordsFilter(dg.DagsterEventType.ASSET_MATERIALIZATION_PLANNED, asset)
    records = instance.event_log_storage.get_event_records(planned, limit=_PLANS_SEEN)
    if not (events := {record.run_id: record.storage_id for record in reversed(records)}):
        return []
    runs = newest_runs(instance, dg.RunsFilter(run_ids=list(events)), len(events))
    return sorted(((events[run.run.run_id], run) for run in runs), key=lambda pair: -pair[0])


def failed_partitions(
    instance: dg.DagsterInstance,
    asset: dg.AssetKey,
    partitions: dg.PartitionsDefinition,
    keys: Sequence[str],
) -> set[str]:
    states = instance.get_status_by_partition(asset, keys, partitions) or {}
    return {key for key, state in states.items() if state == dg.AssetPartitionStatus.FAILED}


def version_tags(code: str | None, inputs: Mapping[dg.AssetKey, str | None]) -> dict[str, str]:
    """The tags that say from which code and which versions of its inputs an asset was made."""
    tags = {f"{_INPUT_VERSION_TAG}/{k.to_user_string()}": v or _NONE for k, v in inputs.items()}
    return tags | ({_CODE_VERSION_TAG: code} if code else {})


def provenance_tags(instance: dg.DagsterInstance, spec: dg.AssetSpec) -> dict[str, str]:
    """The tags that mark a materialisation as made from what Dagster now has of each input."""
    latest = {dep.asset_key: latest_materialisation(instance, dep.asset_key) for dep in spec.deps}
    pointers = {
        f"{_INPUT_EVENT_TAG}/{key.to_user_string()}": str(event.storage_id) if event else _NONE
        for key, event in latest.items()
    }
    versions = {key: event.version if event else None for key, event in latest.items()}
    # Dagster ignores the other tags unless there is a code version.
    return pointers | version_tags(spec.code_version or _NONE, versions)


def record_outcome(
    instance: dg.DagsterInstance,
    asset: dg.AssetKey,
    partitions: Iterable[str | None],
    summary: str,
    *,
    sensor: str,
    failed: bool,
) -> None:
    """Record a load that Dagster did not run, of these partitions, or of None for the asset.

    Dagster has no event for a failure with no run: an asset or a partition shows as failed if the
    last run that planned it failed. So this adds a run that has ended, and that executes nothing.
    """
    run = instance.add_run(dg.DagsterRun(RECORDED_JOB, tags={_SENSOR_TAG: sensor, **_NO_RETRY}))

    def log(kind: dg.DagsterEventType, message: str, data: object = None) -> None:
        event = dg.DagsterEvent(kind.value, RECORDED_JOB, event_specific_data=data, message=message)  # type: ignore[arg-type]
        instance.report_dagster_event(event, run.run_id, logging.ERROR if failed else logging.INFO)

    kinds = dg.DagsterEventType
    try:
        log(kinds.RUN_START, "Nothing runs here. This records what the lake says of a load.")
        for partition in partitions:
            planned = AssetMaterializationPlannedData(asset, partition)
            log(kinds.ASSET_MATERIALIZATION_PLANNED, "", planned)
    finally:
        log(kinds.RUN_FAILURE if failed else kinds.RUN_SUCCESS, summary)


# Components


def untemplated(description: str) -> dg.Resolver:
    """The resolver of a component's attribute whose `{{ }}` are left as they are."""
    resolver: dg.Resolver = dg.Resolver.passthrough(description=description)
    return resolver


def component_folder(context: dg.ComponentLoadContext) -> Path:
    """The folder of the component that is being loaded."""
    return context.path if context.path.is_dir() else context.path.parent


def scaffold_folders(request: dg.ScaffoldRequest[Any]) -> tuple[Path, Path]:
    """The folder of a new component, and the root of its Dagster project."""
    folder = request.target_path.parent if request.append else request.target_path
    return folder, request.project_root or folder
